$(BUILD)/seeds/pprof_file: tests/fuzz/pprof_file.txtpb $(BUILD)/seeds/member_profile
	@mkdir -p $@ && cp $(BUILD)/seeds/member_profile/heap $@ && gzip -fk $@/heap && touch $@
	protoc-c --encode=wire.Profile encoder/profile.proto < $< > $@/foreign
