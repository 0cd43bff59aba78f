# A profile in a folder whose name is too long for a header, in each of tar's ways of saying so.
$(BUILD)/seeds/bundle: $(BUILD)/seeds/member_profile
	@mkdir -p $@ && folder=$$(printf '%099d' 0) && mkdir -p $@.files/$$folder && \
	gzip -c $</heap > $@.files/$$folder/heap-1-20260314T093000.250Z.pb.gz && \
	for format in ustar pax gnu; do \
		tar -b 1 --format=$$format -C $@.files -cf $@/$$format $$folder || exit; \
	done && gzip -c $@/ustar > $@/compressed && touch $@
