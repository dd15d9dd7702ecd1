/* Linux maps code in blocks of 64 KiB or more, so a function that a run uses brings its neighbours
   into memory. This keeps the large libraries that most runs never enter apart from the rest. */
SECTIONS {
  .text.rare : {
    *(.text.*cranelift* .text.*regalloc2* .text.*pulley* .text.*gimli* .text.*wasmtime_environ*compile*)
    *(.text.*wasmtime_environ*fact* .text.*wasmtime_environ*translate* .text.*object*write* .text.*rayon*)
    *(.text.*wasmparser* .text.*wasmprinter* .text.*wasm_encoder* .text.*wit_parser* .text.*wit_component*)
    *(.text.*jsonschema* .text.*referencing* .text.*num_bigint* .text.*fraction* .text.*fancy_regex*)
    *(.text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick* .text.*globset* .text.*grep_*)
    *(.text.*rustls* .text.*webpki* .text.*ring_core* .text._ZN4ring* .text.*h2*proto* .text.*h2*codec*)
    *(.text.*clap_complete* .text.*clap_mangen* .text.*indicatif* .text.*fts3* .text.*Fts3* .text.*rtree*)
  }
} INSERT BEFORE .text;
