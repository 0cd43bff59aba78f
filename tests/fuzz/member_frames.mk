# For each route, a profile and a list of fields, each as one CHANNEL_END, which is 013.
$(BUILD)/seeds/member_frames: $(BUILD)/seeds/member_profile
	@mkdir -p $@ && touch $@
	@for route in 0 1 2 3 4 5 6 7 8 9 10; do \
		printf '%b\013\377\377' "\\0$$(printf %o $$route)" | cat - $</heap > $@/profile-$$route; \
		printf '%b\013\377\3771\0002\0003\0004\000title\0005\000' "\\0$$(printf %o $$route)" \
			> $@/fields-$$route; \
	done
