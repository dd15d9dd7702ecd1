/* Linux maps code in blocks of 64 KiB or more, so a function that a run uses brings its neighbours
   into memory. This keeps the large libraries that most runs never enter apart from the rest. */
SECTIONS {
  /* First, what the patterns below would take by mistake. The name of a generic function that all
     crates share ends with the crate that happened to compile it. */
  .text.shared : {
    *(.text.*[0-9]cranelift_codegen .text.*[0-9]cranelift_frontend .text.*[0-9]cranelift_assembler_x64)
    *(.text.*internal_cranelift .text.*[0-9]wasm_encoder .text.*[0-9]wasmprinter .text.*[0-9]wit_parser)
    *(.text.*[0-9]jsonschema .text.*[0-9]jsonschema.* .text.*[0-9]referencing .text.*[0-9]fancy_regex)
    *(.text.*[0-9]num_bigint .text.*[0-9]rustls .text.*[0-9]rustls.* .text.*[0-9]rustls_native_certs)
    *(.text.*_4ring .text.*[0-9]webpki .text.*_2h2 .text.*[0-9]clap_complete)
    *(.text.*postcard* .text.*follow_files* .text.*sockets*add_to_linker* .text.*add_to_linker*[Ff]ilesystem*)
  }
  .text.rare : {
    *(.text.*cranelift* .text.*regalloc2* .text.*pulley* .text.*gimli* .text.*wasmtime_environ*compile*)
    *(.text.*wasmtime_environ*fact* .text.*wasmtime_environ*translate* .text.*object*write* .text.*rayon*)
    *(.text.*wasmparser* .text.*wasmprinter* .text.*wasm_encoder* .text.*wit_parser* .text.*wit_component*)
    *(.text.*jsonschema* .text.*referencing* .text.*num_bigint* .text.*fraction* .text.*fancy_regex*)
    *(.text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick* .text.*globset* .text.*grep_*)
    *(.text.*rustls* .text.*webpki* .text.*ring_core* .text.*_4ring* .text.*h2*proto* .text.*h2*codec*)
    *(.text.*clap_complete* .text.*clap_mangen* .text.*indicatif* .text.*fts3* .text.*Fts3* .text.*rtree*)
    *(.text.*fts5* .text.*Fts5* .text.json* .text.ZSTD_ldm*)
    *(.text.ZSTD_Bt* .text.ZSTD_bt* .text.ZSTD_Hc* .text.ZSTD_Row* .text.ZSTD_compressBlock_[bgl]* .text.*_extDict*)
    *(.text.*_dictMatchState* .text.*ZSTD_decompress* .text.HUF_decompress* .text.*demangle* .text.*8wasmtime7compile*)
    *(.text.*5Debug3fmt* .text.*serde_json7lexical* .text.*clap_builder6output* .text.*idna* .text.*icu_*)
    *(.text.*5tenon6plugin* .text.*5tenon6author* .text.*tenon_kernel6manage*)
    *(.text.*tenon_os7process* .text.*tenon_os7sandbox* .text.*tenon_os6server* .text.*landlock* .text.*seccompiler*)
    *(.text.*tenon_log6search* .text.*tenon_log8transfer* .text.*tenon_log*jsonl* .text.*6ignore* .text.*pooling*)
    *(.text.*hyper*server* .text.*2h2* .text.*client*proxy* .text.*wasmtime_wasi*sockets* .text.*wasmtime_wasi*filesystem*)
  }
} INSERT BEFORE .text;
