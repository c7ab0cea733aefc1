//! Joins the tutorial's blocks of Rust, as its reader does, into one doctest that runs their tests.

use std::{env, error::Error, fs, path::Path};

const TUTORIAL: &str = "../../docs/tutorial.md";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={TUTORIAL}");
    let page = fs::read_to_string(TUTORIAL)?.replace("\r\n", "\n");
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("rust\n"));
    let code: String = blocks.collect();
    if !code.contains("#[tokio::test]") {
        return Err(format!("found no tests in {TUTORIAL}").into());
    }

    let doctest = format!("```test_harness\nuse crate as acme_mcp_billing;\n{code}```\n");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("tutorial.md"), doctest)?)
}
