//! The attribute that runs a test on both of tokio's runtimes.

use proc_macro::{TokenStream, TokenTree};

/// Makes two tests of an async function: `NAME::current_thread` and `NAME::multi_thread`.
#[proc_macro_attribute]
pub fn both_runtimes(_: TokenStream, function: TokenStream) -> TokenStream {
    let is_fn = |token: &TokenTree| matches!(token, TokenTree::Ident(it) if it.to_string() == "fn");
    let mut tokens = function.clone().into_iter().skip_while(|token| !is_fn(token));
    let name = tokens.nth(1).expect("the attribute goes on a function");
    let tests = format!(
        r#"mod {name} {{
            #[tokio::test]
            async fn current_thread() {{ super::{name}().await }}

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn multi_thread() {{ super::{name}().await }}
        }}"#
    );
    function.into_iter().chain(tests.parse::<TokenStream>().expect("this is Rust")).collect()
}
