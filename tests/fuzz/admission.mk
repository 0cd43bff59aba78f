# Each side's frames, of the right kinds and sizes, with zeros for the proofs.
zeros_in_frame = printf '\00$(1)\$(2)\$(3)'; head -c $$((0$(2) + 256 * 0$(3))) /dev/zero
$(BUILD)/seeds/admission:
	@mkdir -p $@
	@{ $(call zeros_in_frame,0,210,000); $(call zeros_in_frame,2,030,000); } > $@/member
	@{ $(call zeros_in_frame,1,030,000); $(call zeros_in_frame,3,250,001); } > $@/leader
