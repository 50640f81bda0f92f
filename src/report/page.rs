//! The frame of a page: its libraries, its style, its scripts and its data, all in one file.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Compressed, and in the order that they load.
const LIBRARIES: [&[u8]; 3] =
    [include_bytes!("vendor/d3.js.gz"), include_bytes!("vendor/plot.js.gz"), include_bytes!("vendor/mathjax.js.gz")];
const SHARED_SCRIPTS: [&str; 3] =
    [include_str!("page/elements.js"), include_str!("page/figure.js"), include_str!("page/start.js")];

/// JSON in which no text can end its `<script>` element.
pub(super) fn embedded(data: &Value) -> String {
    data.to_string().replace('<', r"\u003c")
}

/// One of `scripts` defines `main(data)`, which returns the page's elements.
pub(crate) fn html(data: &Value, scripts: &[&str]) -> String {
    let library = |bytes| format!("<script type=\"application/gzip\">{}</script>\n", BASE64_STANDARD.encode(bytes));
    format!(
        include_str!("page/frame.html"),
        style = include_str!("page/style.css"),
        notices = concat!(include_str!("vendor/d3.LICENSE"), "\n", include_str!("vendor/plot.LICENSE")),
        data = embedded(data),
        libraries = LIBRARIES.map(library).concat(),
        scripts = [&SHARED_SCRIPTS, scripts].concat().join("\n"),
    )
}
