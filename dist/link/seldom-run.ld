/* The kernel maps the neighbours of each page of code that runs. So the code that only a worker, an
   image or a panic needs is kept apart from the rest, by the names of its crates. */
SECTIONS {
  .text.seldom : {
    *(.text.*bpfapp_loader* .text.*bpfapp_fuse* .text.*aya_obj*
      .text.*bpfapp_image* .text.*ureq* .text.*rustls* .text.*webpki* .text.*4http* .text.*3url*
      .text.*idna* .text.*icu_* .text.*ruzstd* .text.*miniz_oxide* .text.*flate2* .text.*3tar*
      .text.*sigstore* .text.*curve25519* .text.*x509* .text.*3der* .text.*$der..* .text.*jiff*
      .text.*clap_mangen* .text.*clap_complete* .text.*gimli* .text.*rustc_demangle*)
  }
} INSERT AFTER .text;
