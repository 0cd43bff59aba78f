$(BUILD)/seeds/member_profile: tests/fuzz/member_profile.txtpb encoder/profile.proto
	@mkdir -p $@ && touch $@
	protoc-c --encode=wire.Profile encoder/profile.proto < $< > $@/heap

$(BUILD)/seeds/archive: $(BUILD)/seeds/member_profile
	@mkdir -p $@ && cp $</heap $@ && touch $@
