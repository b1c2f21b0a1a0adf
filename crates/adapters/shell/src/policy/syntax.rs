//! Finds the simple commands of a script.
//!
//! The grammar is made for editors: it recovers from errors, and in places reads a script
//! differently from a shell. So only known kinds of node are trusted, in the forms on which the
//! two agree, and only if no text between the nodes went unread.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::words::unquote;
use super::{Reading, is_in, variables};

/// An unfinished pipeline costs the parser memory by the square of its length, in a single step.
const MAX_PIPES: usize = 1024;
/// Kinds that run nothing but their children.
const STRUCTURE: &str = "program list pipeline subshell redirected_statement negated_command \
    if_statement elif_clause else_clause while_statement do_group case_statement case_item \
    function_definition command_name concatenation process_substitution herestring_redirect \
    variable_assignments simple_expansion variable_name special_variable_name file_descriptor \
    raw_string string heredoc_start heredoc_end heredoc_body";

impl Reading {
    pub(super) fn script(&mut self, source: &str, depth: usize) {
        let Some(tree) = self.parse(source, depth) else {
            self.is_too_complex = true;
            return;
        };
        let root = tree.root_node();
        // The grammar takes these for spaces, where a shell sees one word.
        let has_false_space = source.contains(['\r', '\x0b', '\x0c', '\u{feff}'])
            || source.matches("\\\n").count() != source.matches(" \\\n").count();
        let margins = [source.get(..root.start_byte()), source.get(root.end_byte()..)];
        self.node(root, source, depth);
        if root.has_error() || has_false_space || !margins.into_iter().flatten().all(is_blank) {
            self.doubt(source);
        }
    }

    fn parse(&mut self, source: &str, depth: usize) -> Option<Tree> {
        if source.matches('|').count() > MAX_PIPES {
            return None;
        }
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let mut progress = |_: &ParseState| {
            if self.has_room(depth) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let options = ParseOptions::new().progress_callback(&mut progress);
        let mut rest = |offset, _| source.as_bytes().get(offset..).unwrap_or_default();
        parser.parse_with_options(&mut rest, None, Some(options))
    }

    fn node(&mut self, node: Node<'_>, source: &str, depth: usize) {
        if !self.has_room(depth) {
            return;
        }
        if !is_trusted(node, source) {
            self.doubt(text(node, source));
        }
        let mut is_data = false;
        match node.kind() {
            "command" => {
                let words = field(node, "name").into_iter().chain(field(node, "argument"));
                self.command(words.map(|word| unquote(text(word, source))).collect(), depth);
            }
            "file_redirect" => self.redirects |= opens_file(node, source),
            "heredoc_redirect" => is_data = delimiter(node, source).contains(['\'', '"', '\\']),
            _ => {}
        }
        let has_own_check = is_in("test_command arithmetic_expansion expansion", node.kind());
        for child in node.named_children(&mut node.walk()) {
            let is_settled = has_own_check && self.doubt.is_none();
            if !(is_settled || is_data && child.kind() == "heredoc_body") {
                self.node(child, source, depth + 1);
            }
        }
    }
}

/// Returns true if a shell runs nothing for `node` that its children do not show.
fn is_trusted(node: Node<'_>, source: &str) -> bool {
    let own = text(node, source);
    let sets_harmless = |name| {
        field(node, name).iter().all(|variable| variables::is_harmless(text(*variable, source)))
    };
    let gaps = gaps(node, source);
    let is_whole = match node.kind() {
        "string" | "heredoc_body" => gaps.iter().all(|gap| is_inert(gap)),
        _ => node.child_count() == 0 || gaps.iter().all(|gap| is_blank(gap)),
    };
    let is_known = match node.kind() {
        "command" => {
            let mut between = gaps.iter().skip(1).take(gaps.len().saturating_sub(2));
            between.all(|gap| !gap.is_empty() && !gap.replace("\\\n", "").contains('\n'))
        }
        "word" | "number" | "extglob_pattern" => {
            is_inert(own)
                && !has_bare(own, &[' ', '\t', '\n', ';', '&', '|', '<', '>', '(', '\'', '"'])
        }
        "string_content" | "heredoc_content" => is_inert(own),
        "comment" => source
            .get(..node.start_byte())
            .is_some_and(|before| before.is_empty() || before.ends_with([' ', '\t', '\n'])),
        "compound_statement" => own.starts_with('{'),
        "for_statement" => sets_harmless("variable"),
        "variable_assignment" => sets_harmless("name"),
        "declaration_command" => {
            let is_assignment = |child: Node<'_>| child.kind() == "variable_assignment";
            own.starts_with("export ") && node.named_children(&mut node.walk()).all(is_assignment)
        }
        // Backticks end at the next one, whatever quotes it, and unescape what they hold.
        "command_substitution" => match enclosed(own.trim_start(), "`", "`") {
            Some(script) => !script.contains(['`', '\\']),
            None => !own.trim_start().starts_with("$(("),
        },
        // Arithmetic evaluates the values of variables, which can hold substitutions.
        "arithmetic_expansion" => enclosed(own.trim_start(), "$((", "))")
            .is_some_and(|sum| sum.chars().all(|c| c.is_ascii_digit() || " +-*/%()".contains(c))),
        "expansion" => enclosed(own.trim_start(), "${", "}").is_some_and(|inner| {
            let (name, default) = inner.split_once(":-").unwrap_or((inner, ""));
            variables::is_name(name) && is_plain(default)
        }),
        "test_command" => enclosed(own, "[ ", " ]").is_some_and(is_plain_test),
        // The grammar gives a redirection the arguments that follow it.
        "file_redirect" => field(node, "destination").len() == usize::from(!own.contains("&-")),
        "heredoc_redirect" => field(node, "argument").is_empty() && ends_alike(node, source),
        kind => is_in(STRUCTURE, kind),
    };
    is_whole && is_known
}

/// `test -v` evaluates its operand, so neither it nor a variable may come before a variable.
fn is_plain_test(test: &str) -> bool {
    let is_variable = |word| enclosed(word, "\"$", "\"").is_some_and(variables::is_name);
    let words: Vec<_> = test.split(' ').filter(|word| !word.is_empty()).collect();
    words.iter().all(|word| is_variable(word) || is_plain(word) && *word != "-v")
        && !words.array_windows().any(|[one, next]| is_variable(one) && is_variable(next))
}

/// Returns true if a shell ends this here-document where the grammar does, which also stops at a line that
/// merely starts with the delimiter.
fn ends_alike(heredoc: Node<'_>, source: &str) -> bool {
    let start = delimiter(heredoc, source);
    let name = enclosed(start, "'", "'").or(enclosed(start, "\"", "\"")).unwrap_or(start);
    let strips_tabs = heredoc.children(&mut heredoc.walk()).any(|child| child.kind() == "<<-");
    let mut end = heredoc.start_byte();
    let mut lines = source.get(end..).unwrap_or_default().split('\n');
    let is_closed = lines.any(|line| {
        end += line.len() + 1;
        name == if strips_tabs { line.trim_start_matches('\t') } else { line }
    });
    let is_continued = name == start && text(heredoc, source).contains("\\\n");
    variables::is_name(name) && is_closed && !is_continued && end - 1 == heredoc.end_byte()
}

fn delimiter<'a>(heredoc: Node<'_>, source: &'a str) -> &'a str {
    let start = heredoc.children(&mut heredoc.walk()).find(|child| child.kind() == "heredoc_start");
    start.map_or("", |start| text(start, source))
}

fn opens_file(redirect: Node<'_>, source: &str) -> bool {
    let target = text(redirect, source).trim_start_matches(|c: char| c.is_ascii_digit());
    !is_in("&1 &2 &- /dev/null", target.trim_start_matches(['<', '>', ' ']))
}

/// The text before, between and after the children of `node`.
fn gaps<'a>(node: Node<'_>, source: &'a str) -> Vec<&'a str> {
    let children: Vec<_> = node.children(&mut node.walk()).collect();
    let starts = [node.start_byte()].into_iter().chain(children.iter().map(Node::end_byte));
    let ends = children.iter().map(Node::start_byte).chain([node.end_byte()]);
    starts.zip(ends).map(|(start, end)| source.get(start..end).unwrap_or_default()).collect()
}

fn is_blank(text: &str) -> bool {
    text.replace("\\\n", "").chars().all(|c| " \t\n".contains(c))
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "_-./=!:,".contains(c))
}

/// Returns true if no substitution starts in `text`.
fn is_inert(text: &str) -> bool {
    !has_bare(text, &['`']) && !["$(", "${", "$["].iter().any(|start| text.contains(start))
}

/// Returns true if `text` has one of `special` without a backslash before it.
fn has_bare(text: &str, special: &[char]) -> bool {
    let mut is_escaped = false;
    text.chars().any(|c| {
        let is_bare = !is_escaped && special.contains(&c);
        is_escaped = !is_escaped && c == '\\';
        is_bare
    })
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

fn field<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}
