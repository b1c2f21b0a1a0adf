//! Parting what somebody wrote from the earlier mail that their program has put below it.

/// The sender's own text, and what is quoted after it. A quotation with text below it, or without
/// a line that says who wrote it, is the sender's doing and stays.
pub(super) fn split(text: &str) -> (String, Option<String>) {
    let lines = Vec::from_iter(text.trim().lines().map(str::trim_end));
    let start = copied_from(&lines).or_else(|| quoted_from(&lines)).filter(|&start| start > 0);
    let (own, quoted) = lines.split_at(start.unwrap_or(lines.len()));
    (own.join("\n").trim_end().into(), start.map(|_| quoted.join("\n")))
}

/// Outlook copies the earlier mail below a rule or a few of its headers.
fn copied_from(lines: &[&str]) -> Option<usize> {
    let starts =
        |index: usize, word: &str| lines.get(index).is_some_and(|line| line.starts_with(word));
    (0..lines.len()).find(|&index| {
        let is_rule = starts(index, "________________") && starts(index + 1, "From:");
        let is_head = starts(index, "From:") && starts(index + 1, "Sent:");
        is_rule || is_head || starts(index, "-----Original Message-----")
    })
}

/// Other programs mark each line, below one such as "On 5 May, Ann <ann@example.com> wrote:".
fn quoted_from(lines: &[&str]) -> Option<usize> {
    let last = lines.iter().rposition(|line| !line.is_empty() && !line.starts_with('>'))?;
    let marked = lines.get(last + 1..).filter(|rest| !rest.is_empty())?;
    let names_author = |line: &str| line.contains('@') || line.ends_with("wrote:");
    // Apple Mail marks that line too.
    if marked
        .iter()
        .find(|line| !line.is_empty())
        .is_some_and(|it| it.ends_with(':') && names_author(it))
    {
        return Some(last + 1);
    }
    let line = lines.get(last).filter(|line| line.ends_with(':') && names_author(line))?;
    let is_wrapped = !line.starts_with("On ")
        && last.checked_sub(1).and_then(|it| lines.get(it)).is_some_and(|it| it.starts_with("On "));
    Some(last - usize::from(is_wrapped))
}
