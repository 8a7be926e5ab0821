/* One of each message of a logical replication stream. */
#pragma once

#define BYTES(text) ((slice){text, sizeof(text) - 1})
#define ZERO "\0\0\0\0\0\0\0\0"
/* Sent one microsecond into the year 2000. */
#define DATA "w" ZERO ZERO "\0\0\0\0\0\0\0\1"
#define TABLE "\0\0\x40\1"

/* clang-format off */
#define KEEPALIVE BYTES("k" "\0\0\0\1\0\0\0\2" ZERO "\1")
#define BEGIN BYTES(DATA "B" "\0\0\0\0\0\0\1\0" "\0\0\0\0\0\0\0\7" "\0\0\2\0")
#define COMMIT BYTES(DATA "C" "\0" "\0\0\0\0\0\0\1\0" "\0\0\0\0\0\0\1\x30" "\0\0\0\0\0\0\0\7")
#define RELATION BYTES(DATA "R" TABLE "public\0" "t\0" "d" "\0\2" \
    "\1" "id\0" "\0\0\0\x17" "\xff\xff\xff\xff" "\0" "note\0" "\0\0\0\x19" "\xff\xff\xff\xff")
#define INSERT BYTES(DATA "I" TABLE "N" "\0\3" "t\0\0\0\2" "42" "n" "t\0\0\0\0")
#define UPDATE BYTES(DATA "U" TABLE "N" "\0\2" "t\0\0\0\1" "1" "u")
#define KEY_UPDATE BYTES(DATA "U" TABLE "K" "\0\2" "t\0\0\0\1" "1" "n" "N" "\0\2" "t\0\0\0\1" "2" "u")
#define DELETE BYTES(DATA "D" TABLE "O" "\0\1" "t\0\0\0\1" "9")
#define TRUNCATE BYTES(DATA "T" "\0\0\0\2" "\1" TABLE "\0\0\0\5")
#define ORIGIN BYTES(DATA "O" ZERO "elsewhere\0")
#define TYPE_NAME BYTES(DATA "Y" TABLE "public\0" "mood\0")
#define SAMPLES {KEEPALIVE, BEGIN, COMMIT, RELATION, INSERT, UPDATE, KEY_UPDATE, DELETE, TRUNCATE, \
    ORIGIN, TYPE_NAME}
/* clang-format on */
