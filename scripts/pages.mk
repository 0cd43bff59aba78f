# The pages' content security policy admits each of their scripts and styles by its hash.

PAGE_HASHES := $(BUILD)/generated/page_hashes.h

# $(call page_hashes,SUFFIX): " 'sha256-BASE64'" for each asset of that kind.
page_hashes = for asset in $(filter %.$(1),$(ASSETS)); do printf " 'sha256-%s'" \
	"$$(env printf "$$(sha256sum $$asset | sed 's/ .*//; s/../\\x&/g')" | base64)"; done

$(PAGE_HASHES): $(ASSETS) scripts/pages.mk
	@mkdir -p $(@D)
	@printf '#define PAGE_SCRIPT_HASHES "%s"\n#define PAGE_STYLE_HASHES "%s"\n' \
		"$$($(call page_hashes,js))" "$$($(call page_hashes,css))" >$@

.PHONY: page-hashes
page-hashes: $(PAGE_HASHES)
$(GENERATED) shim/server/pages/page.c: | page-hashes
