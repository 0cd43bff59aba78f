// The settings in force: shown, and changed.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void config_answer(struct route_context *context);

// Gives the index the settings of an answer to QUESTION_SETTINGS, as people would type them.
SERVER_ONLY void config_list(struct arena *arena, const struct answer *answer,
                             struct index_page *page);
