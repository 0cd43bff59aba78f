# Lists the pages' files for page.c to embed, and the hashes by which their content security policy
# admits each script and style.

PAGE_FILES := $(BUILD)/generated/page_files.h

# $(call page_hashes,SUFFIX): " 'sha256-BASE64'" for each asset of that kind.
page_hashes = for asset in $(filter %.$(1),$(ASSETS)); do printf " 'sha256-%s'" \
	"$$(env printf "$$(sha256sum $$asset | sed 's/ .*//; s/../\\x&/g')" | base64)"; done

$(PAGE_FILES): $(ASSETS) scripts/pages.mk
	@mkdir -p $(@D)
	@printf '#define PAGE_SCRIPT_HASHES "%s"\n#define PAGE_STYLE_HASHES "%s"\n' \
		"$$($(call page_hashes,js))" "$$($(call page_hashes,css))" >$@
	@echo '#define PAGE_FILES(X)' $$(echo $(notdir $(ASSETS)) | sed -E 's/(\w+)\.(\w+)/X(\1,\2)/g') >>$@

.PHONY: page-files
page-files: $(PAGE_FILES)
$(GENERATED) shim/server/pages/page.c: | page-files
