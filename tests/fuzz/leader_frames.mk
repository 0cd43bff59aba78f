# A question on each topic, followed by a grant; and a reply with a name.
$(BUILD)/seeds/leader_frames:
	@mkdir -p $@
	@for topic in 0 1 2 3 4 5 6 7 8 9 10 11 12 13; do \
		{ printf '\004\120\000%b\0\0\0\003' "\\0$$(printf %o $$topic)"; head -c 75 /dev/zero; \
		printf '\007\040\000\377\0\0\0\0\0\0\0\377\377'; head -c 22 /dev/zero; } > $@/ask-$$topic; \
	done
	@printf '\010\025\0001\0001\0001\0000\000\000f\000f\000a.c\0001\0001\000\010\0\0' > $@/names
