//! A table that somebody has sent, as a model reads it best.

/// `rows` as Markdown, with the first as the heading.
pub(crate) fn markdown(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        let cells = cells.iter().map(|cell| cell.trim().replace('|', "\\|").replace('\n', " "));
        format!("| {} |\n", Vec::from_iter(cells).join(" | "))
    };
    let mut rows = rows.into_iter();
    let Some(heading) = rows.next() else { return String::new() };
    let rule = vec!["---".into(); heading.len()];
    [heading, rule].into_iter().chain(rows).map(line).collect()
}
