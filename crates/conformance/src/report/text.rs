//! The report for people, as a list of blocks that can be laid out for a terminal or as Markdown.

use super::{Entry, Report, Verdict};
use crate::combination::Combination;
use crate::failure::Failure;

/// How many lines of an exchange are shown. The JSON report has them all.
const EXCHANGE_LINES: usize = 40;

enum Block {
    Heading(String),
    Paragraph(String),
    /// The first row is the header. A header cell may have several lines.
    Table(Vec<Vec<String>>),
    Verbatim(Vec<String>),
}

impl Report {
    /// The report for a terminal.
    pub fn to_text(&self) -> String {
        self.render(Block::text)
    }

    /// The report as Markdown.
    pub fn to_markdown(&self) -> String {
        self.render(Block::markdown)
    }

    fn render(&self, block: fn(&Block) -> Vec<String>) -> String {
        let blocks =
            self.blocks().iter().map(|each| block(each).join("\n") + "\n").collect::<Vec<_>>();
        blocks.join("\n")
    }

    fn blocks(&self) -> Vec<Block> {
        let mut blocks = vec![
            Block::Heading(format!(
                "SEP-3371 conformance of {} {}",
                self.sdk.name, self.sdk.version
            )),
            Block::Paragraph(format!(
                "Protocol {}. Transport {}. Seed {}.",
                list(&self.versions),
                list(&self.transports),
                self.seed
            )),
        ];
        let reasons = self.reasons();
        let (wire, local): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|entry| entry.combination.is_some());
        let combinations = Combination::all().map(|each| each.to_string().replace(' ', "\n"));
        for (entries, columns) in
            [(wire, combinations.collect()), (local, vec!["SDK-local".to_owned()])]
        {
            if !entries.is_empty() {
                blocks.push(table(&entries, columns, &reasons));
            }
        }
        blocks.extend(
            reasons.iter().zip(1..).map(|(reason, n)| Block::Paragraph(format!("({n}) {reason}"))),
        );
        blocks.extend(
            self.entries.chunk_by(|a, b| a.id == b.id).flat_map(|entries| failures(self, entries)),
        );

        let [passed, failed, untested, inapplicable] = self.totals();
        blocks.push(Block::Paragraph(format!(
            "{}: {passed} passed, {failed} failed, {untested} untested, {inapplicable} not applicable. Seed {}.",
            if self.passed() { "PASSED" } else { "FAILED" },
            self.seed,
        )));
        blocks
    }

    fn reasons(&self) -> Vec<&str> {
        let mut reasons = Vec::new();
        for reason in self.entries.iter().filter_map(|entry| entry.verdict.reason()) {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        reasons
    }
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
}

fn table(entries: &[&Entry], columns: Vec<String>, reasons: &[&str]) -> Block {
    let footnote = |reason: &str| reasons.iter().take_while(|each| **each != reason).count() + 1;
    let cell = |entry: &&Entry| match &entry.verdict {
        Verdict::Passed => "pass".into(),
        Verdict::Failed(_) => "FAIL".into(),
        Verdict::Untested(reason) => format!("UNTESTED ({})", footnote(reason)),
        Verdict::Inapplicable(reason) => format!("n/a ({})", footnote(reason)),
    };
    let rows = entries
        .chunks(columns.len())
        .map(|row| [row[0].row()].into_iter().chain(row.iter().map(cell)).collect());
    Block::Table(
        [[vec!["Check".into()], columns.clone()].concat()].into_iter().chain(rows).collect(),
    )
}

/// The failures of one check. Those with the same expectation and observation are shown together.
fn failures(report: &Report, entries: &[Entry]) -> Vec<Block> {
    let mut kinds: Vec<(&Failure, Vec<String>)> = Vec::new();
    for entry in entries {
        let Some(failure) = entry.verdict.failure() else {
            continue;
        };
        let mut place = format!("in:       {}", entry.name());
        for gap in report.gaps_of(entry) {
            place += &format!(". Known gap: {}", gap.title);
        }
        match kinds.iter_mut().find(|(kind, _)| {
            (&kind.expected, &kind.observed) == (&failure.expected, &failure.observed)
        }) {
            Some((_, places)) => places.push(place),
            None => kinds.push((failure, vec![place])),
        }
    }
    if kinds.is_empty() {
        return Vec::new();
    }
    let details = kinds.into_iter().map(|(failure, mut lines)| {
        lines.extend([
            format!("expected: {}", failure.expected),
            format!("observed: {}", failure.observed),
        ]);
        let hidden = failure.exchange.len().saturating_sub(EXCHANGE_LINES);
        lines.extend(
            (hidden > 0).then(|| format!("  ({hidden} earlier lines are in the JSON report)")),
        );
        lines.extend(failure.exchange[hidden..].iter().map(|line| format!("  {line}")));
        Block::Verbatim(lines)
    });
    let Entry { id, requirement, .. } = &entries[0];
    [Block::Heading(format!("Failed: {id}")), Block::Paragraph((*requirement).into())]
        .into_iter()
        .chain(details)
        .collect()
}

impl Block {
    fn text(&self) -> Vec<String> {
        match self {
            Self::Heading(text) => vec![printable(text), "=".repeat(text.chars().count())],
            Self::Paragraph(text) => vec![text.clone()],
            Self::Verbatim(lines) => {
                lines.iter().map(|line| format!("    {}", printable(line))).collect()
            }
            Self::Table(rows) => {
                let width = |n: usize| {
                    rows.iter().flat_map(|row| row[n].lines()).map(str::len).max().unwrap_or(0)
                };
                let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
                let line = |row: &[String], n: usize| {
                    let cells = row.iter().zip(&widths);
                    let cells = cells.map(|(cell, width)| {
                        format!("{:width$}", cell.lines().nth(n).unwrap_or(""))
                    });
                    cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
                };
                let lines = rows.iter().flat_map(|row| {
                    (0..).map(|n| line(row, n)).take_while(|line| !line.is_empty())
                });
                lines.collect()
            }
        }
    }

    fn markdown(&self) -> Vec<String> {
        match self {
            Self::Heading(text) => {
                let escape = |c: char| {
                    if "\\`*_[]<>&#|~".contains(c) { format!("\\{c}") } else { c.into() }
                };
                vec![format!("## {}", printable(text).chars().map(escape).collect::<String>())]
            }
            // An indented block is code in Markdown too, and no text can close it.
            Self::Paragraph(_) | Self::Verbatim(_) => self.text(),
            Self::Table(rows) => {
                let mut lines: Vec<_> = rows
                    .iter()
                    .map(|row| format!("| {} |", row.join(" | ").replace('\n', " ")))
                    .collect();
                lines.insert(1, format!("|{}", " --- |".repeat(rows[0].len())));
                lines
            }
        }
    }
}

/// Escapes the control characters in what a fixture wrote, so that it cannot drive the terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}
