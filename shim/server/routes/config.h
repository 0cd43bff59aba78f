// The settings in force: shown, and changed.
#pragma once

#include "shim/group/rates.h"
#include "shim/server/routes/routes.h"

SERVER_ONLY void config_answer(struct route_context *context);

// Reads a process's answer to QUESTION_SETTINGS, and adds its values, as people would type them, to
// those listed. Returns how many settings there are.
SERVER_ONLY size_t config_list(struct arena *arena, struct question_fields *fields,
                               const struct index_process *process,
                               struct index_setting listed[RATES_ROWS]);
