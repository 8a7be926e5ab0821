/* The catalogs of what Weir does not have, which tools read all the same. */
#include "sql/pg_catalog/virtual_table.h"

const virtual_table empty_tables[] = {
    {"pg_aggregate", 2600, NULL,
     "aggfnoid regproc, aggkind char, aggnumdirectargs int2, aggtransfn regproc, "
     "aggfinalfn regproc, aggcombinefn regproc, aggserialfn regproc, aggdeserialfn regproc, "
     "aggmtransfn regproc, aggminvtransfn regproc, aggmfinalfn regproc, aggfinalextra bool, "
     "aggmfinalextra bool, aggfinalmodify char, aggmfinalmodify char, aggsortop oid, "
     "aggtranstype oid, aggtransspace int4, aggmtranstype oid, aggmtransspace int4, "
     "agginitval text?, aggminitval text?"},
    {"pg_auth_members", 1261, NULL, "roleid oid, member oid, grantor oid, admin_option bool"},
    {"pg_cast", 2605, NULL,
     "oid oid, castsource oid, casttarget oid, castfunc oid, castcontext char, castmethod char"},
    {"pg_conversion", 2607, NULL,
     "oid oid, conname name, connamespace oid, conowner oid, conforencoding int4, "
     "contoencoding int4, conproc regproc, condefault bool"},
    {"pg_db_role_setting", 2964, NULL, "setdatabase oid, setrole oid, setconfig _text?"},
    {"pg_default_acl", 826, NULL,
     "oid oid, defaclrole oid, defaclnamespace oid, defaclobjtype char, defaclacl _text"},
    {"pg_depend", 2608, NULL,
     "classid oid, objid oid, objsubid int4, refclassid oid, refobjid oid, refobjsubid int4, "
     "deptype char"},
    {"pg_description", 2609, NULL, "objoid oid, classoid oid, objsubid int4, description text"},
    {"pg_enum", 3501, NULL, "oid oid, enumtypid oid, enumsortorder float4, enumlabel name"},
    {"pg_event_trigger", 3466, NULL,
     "oid oid, evtname name, evtevent name, evtowner oid, evtfoid oid, evtenabled char, "
     "evttags _text?"},
    {"pg_extension", 3079, NULL,
     "oid oid, extname name, extowner oid, extnamespace oid, extrelocatable bool, "
     "extversion text, extconfig _oid?, extcondition _text?"},
    {"pg_foreign_data_wrapper", 2328, NULL,
     "oid oid, fdwname name, fdwowner oid, fdwhandler oid, fdwvalidator oid, fdwacl _text?, "
     "fdwoptions _text?"},
    {"pg_foreign_server", 1417, NULL,
     "oid oid, srvname name, srvowner oid, srvfdw oid, srvtype text?, srvversion text?, "
     "srvacl _text?, srvoptions _text?"},
    {"pg_foreign_table", 3118, NULL, "ftrelid oid, ftserver oid, ftoptions _text?"},
    {"pg_inherits", 2611, NULL,
     "inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool"},
    {"pg_largeobject_metadata", 2995, NULL, "oid oid, lomowner oid, lomacl _text?"},
    {"pg_opclass", 2616, NULL,
     "oid oid, opcmethod oid, opcname name, opcnamespace oid, opcowner oid, opcfamily oid, "
     "opcintype oid, opcdefault bool, opckeytype oid"},
    {"pg_operator", 2617, NULL,
     "oid oid, oprname name, oprnamespace oid, oprowner oid, oprkind char, oprcanmerge bool, "
     "oprcanhash bool, oprleft oid, oprright oid, oprresult oid, oprcom oid, oprnegate oid, "
     "oprcode regproc, oprrest regproc, oprjoin regproc"},
    {"pg_opfamily", 2753, NULL,
     "oid oid, opfmethod oid, opfname name, opfnamespace oid, opfowner oid"},
    {"pg_partitioned_table", 3350, NULL,
     "partrelid oid, partstrat char, partnatts int2, partdefid oid, partattrs int2vector, "
     "partclass oidvector, partcollation oidvector, partexprs text?"},
    {"pg_policy", 3256, NULL,
     "oid oid, polname name, polrelid oid, polcmd char, polpermissive bool, polroles _oid, "
     "polqual text?, polwithcheck text?"},
    {"pg_publication", 6104, NULL,
     "oid oid, pubname name, pubowner oid, puballtables bool, pubinsert bool, pubupdate bool, "
     "pubdelete bool, pubtruncate bool, pubviaroot bool"},
    {"pg_publication_namespace", 6237, NULL, "oid oid, pnpubid oid, pnnspid oid"},
    {"pg_publication_rel", 6106, NULL,
     "oid oid, prpubid oid, prrelid oid, prqual text?, prattrs int2vector?"},
    {"pg_range", 3541, NULL,
     "rngtypid oid, rngsubtype oid, rngmultitypid oid, rngcollation oid, rngsubopc oid, "
     "rngcanonical regproc, rngsubdiff regproc"},
    {"pg_rewrite", 2618, NULL,
     "oid oid, rulename name, ev_class oid, ev_type char, ev_enabled char, is_instead bool, "
     "ev_qual text, ev_action text"},
    {"pg_sequence", 2224, NULL,
     "seqrelid oid, seqtypid oid, seqstart int8, seqincrement int8, seqmax int8, seqmin int8, "
     "seqcache int8, seqcycle bool"},
    {"pg_sequences", 12048, NULL,
     "schemaname name, sequencename name, sequenceowner name, data_type regtype, "
     "start_value int8, min_value int8, max_value int8, increment_by int8, cycle bool, "
     "cache_size int8, last_value int8"},
    {"pg_shdescription", 2396, NULL, "objoid oid, classoid oid, description text"},
    {"pg_stat_user_tables", 12161, NULL,
     "relid oid, schemaname name, relname name, seq_scan int8, seq_tup_read int8, idx_scan int8, "
     "idx_tup_fetch int8, n_tup_ins int8, n_tup_upd int8, n_tup_del int8, n_tup_hot_upd int8, "
     "n_live_tup int8, n_dead_tup int8, n_mod_since_analyze int8, n_ins_since_vacuum int8, "
     "last_vacuum timestamptz, last_autovacuum timestamptz, last_analyze timestamptz, "
     "last_autoanalyze timestamptz, vacuum_count int8, autovacuum_count int8, "
     "analyze_count int8, autoanalyze_count int8"},
    {"pg_statistic_ext", 3381, NULL,
     "oid oid, stxrelid oid, stxname name, stxnamespace oid, stxowner oid, stxstattarget int4, "
     "stxkeys int2vector, stxkind _char, stxexprs text?"},
    {"pg_subscription", 6100, NULL,
     "oid oid, subdbid oid, subskiplsn text, subname name, subowner oid, subenabled bool, "
     "subbinary bool, substream bool, subtwophasestate char, subdisableonerr bool, "
     "subconninfo text, subslotname name?, subsynccommit text, subpublications _text"},
    {"pg_user_mappings", 12327, NULL,
     "umid oid, srvid oid, srvname name, umuser oid, usename name, umoptions _text"},
    {0},
};
