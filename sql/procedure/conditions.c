/* The names of errors, for RAISE and EXCEPTION WHEN. They are PostgreSQL's. */
#include "sql/procedure/routine.h"

static const struct {
    const char *name, *code;
} conditions[] = {
    {"feature_not_supported", "0A000"},
    {"case_not_found", "20000"},
    {"cardinality_violation", "21000"},
    {"data_exception", "22000"},
    {"string_data_right_truncation", "22001"},
    {"numeric_value_out_of_range", "22003"},
    {"null_value_not_allowed", "22004"},
    {"invalid_datetime_format", "22007"},
    {"datetime_field_overflow", "22008"},
    {"substring_error", "22011"},
    {"division_by_zero", "22012"},
    {"invalid_regular_expression", "2201B"},
    {"invalid_argument_for_logarithm", "2201E"},
    {"invalid_argument_for_power_function", "2201F"},
    {"character_not_in_repertoire", "22021"},
    {"invalid_parameter_value", "22023"},
    {"array_subscript_error", "2202E"},
    {"invalid_text_representation", "22P02"},
    {"integrity_constraint_violation", "23000"},
    {"restrict_violation", "23001"},
    {"not_null_violation", "23502"},
    {"foreign_key_violation", "23503"},
    {"unique_violation", "23505"},
    {"check_violation", "23514"},
    {"exclusion_violation", "23P01"},
    {"invalid_transaction_state", "25000"},
    {"invalid_authorization_specification", "28000"},
    {"transaction_rollback", "40000"},
    {"serialization_failure", "40001"},
    {"deadlock_detected", "40P01"},
    {"insufficient_privilege", "42501"},
    {"syntax_error", "42601"},
    {"undefined_column", "42703"},
    {"undefined_object", "42704"},
    {"duplicate_object", "42710"},
    {"datatype_mismatch", "42804"},
    {"undefined_function", "42883"},
    {"undefined_table", "42P01"},
    {"insufficient_resources", "53000"},
    {"program_limit_exceeded", "54000"},
    {"object_not_in_prerequisite_state", "55000"},
    {"object_in_use", "55006"},
    {"lock_not_available", "55P03"},
    {"plpgsql_error", "P0000"},
    {"raise_exception", "P0001"},
    {"no_data_found", "P0002"},
    {"too_many_rows", "P0003"},
    {"assert_failure", "P0004"},
    {"internal_error", "XX000"},
};

const char *condition_code(const char *text)
{
    enum { CODE_SIZE = 5 };
    if (strlen(text) == CODE_SIZE &&
        strspn(text, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == CODE_SIZE)
        return text;
    for (size_t at = 0; at < COUNT_OF(conditions); at++)
        if (strcmp(conditions[at].name, text) == 0)
            return conditions[at].code;
    return NULL;
}
