/* Who this process is to the agents that it asks, by --keys and --user. */
#pragma once

#include "client/weir.h"

/* Both keep the text. NULL is for none. */
void login_set_keys(const char *directory);
void login_set_user(const char *name);

/* weir_connect(), as that user. The password is $WEIR_PASSWORD, or is asked for at the terminal. */
weir_client *login_connect(const char *url);
