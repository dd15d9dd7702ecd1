//! The one step of `tenon_sdk::bind!` that `macro_rules!` cannot take: joining text into a literal.

use proc_macro::TokenStream;

/// Takes a world's name, further items for it, and a group of options for `wit_bindgen::generate!`.
///
/// The generator refuses to map an interface that the world lacks, so the world is widened to have them all.
#[proc_macro]
pub fn generate_widened(input: TokenStream) -> TokenStream {
    let parts: Vec<_> = input.into_iter().map(|part| part.to_string()).collect();
    let [world, items, options] = parts.as_slice() else { panic!("expected a world, items and options") };
    let [world, items] = [world, items].map(|literal| literal.trim_matches('"'));
    let inline = format!("package tenon:bound; world bound {{ include {world}; {items} }}");
    let options = options.trim_start_matches('{');
    let call = format!("::tenon_sdk::wit_bindgen::generate!({{ inline: {inline:?}, {options});");
    call.parse().expect("the parts were tokens before")
}
