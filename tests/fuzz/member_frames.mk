# For each route, a profile, a list of fields and a stall, each as one CHANNEL_END, which is 013.
$(BUILD)/seeds/member_frames: $(BUILD)/seeds/member_profile
	@mkdir -p $@ && touch $@
	@for route in 0 1 2 3 4 5 6 7 8 9 10 11; do \
		printf '%b\013\377\377' "\\0$$(printf %o $$route)" | cat - $</heap > $@/profile-$$route; \
		printf '%b\013\377\3771\0002\0003\0004\000title\0005\000' "\\0$$(printf %o $$route)" \
			> $@/fields-$$route; \
		{ printf '%b\013\377\377\001\0\0\0\0\0\0\0c\n\0' "\\0$$(printf %o $$route)"; \
		head -c 240 /dev/zero; printf 'l\0f\n\0001\0002\0003\0'; } > $@/stall-$$route; \
	done
