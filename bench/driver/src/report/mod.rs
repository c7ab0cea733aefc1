//! Results as Markdown tables and as a chart.

mod chart;
mod targets;

pub use chart::chart;

use crate::results::{Results, Summary};

pub fn markdown(results: &Results, method: &str) -> String {
    let sections = [
        ("CPU time a request / p99, in µs", cpu(results)),
        ("Targets", targets::ratios(results)),
        ("Cost of ten times the payload or the callers", targets::growth(results)),
        ("All figures", details(results)),
        ("Failures", failures(results)),
    ];
    let sections = sections.iter().filter_map(|(title, table)| {
        table.as_ref().map(|table| format!("\n### {title}\n\n{table}"))
    });
    format!("{method}\n{}", sections.collect::<String>())
}

fn cpu(results: &Results) -> Option<String> {
    let workloads = results.workloads();
    let rows = results.contenders().into_iter().map(|contender| {
        let cells = workloads.iter().map(|&workload| {
            let sample = results.get(contender, workload);
            sample
                .map(|it| format!("{} / {}", figure(it.cpu_us), figure(it.p99_us)))
                .unwrap_or_default()
        });
        row(contender, cells)
    });
    table(row("Contender", &workloads), rows)
}

fn details(results: &Results) -> Option<String> {
    let header =
        ["Contender", "CPU µs", "Range of rounds", "Requests/s", "p50 µs", "p99 µs", "Peak MiB"];
    let rows = results.summaries.iter().map(|((workload, contender), summary)| {
        let Summary { median, cpu_range: (least, most) } = summary;
        let cells = [
            contender.to_string(),
            figure(median.cpu_us),
            format!("{}–{}", figure(*least), figure(*most)),
            figure(median.per_second),
            figure(median.p50_us),
            figure(median.p99_us),
            figure(median.peak_mib),
        ];
        row(workload, cells)
    });
    table(row("Workload", header), rows)
}

fn failures(results: &Results) -> Option<String> {
    let rows = results.failures.iter().map(|((workload, contender), error)| {
        // The error may quote a reply.
        let error = format!("{error:#}").replace(['\r', '\n', '`'], " ").replace('|', "\\|");
        row(workload, [contender.to_string(), format!("`{error}`")])
    });
    table(row("Workload", ["Contender", "Error"]), rows)
}

/// At least three significant digits.
fn figure(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

fn row(label: impl ToString, cells: impl IntoIterator<Item: ToString>) -> Vec<String> {
    let cells = cells.into_iter().map(|cell| cell.to_string());
    [label.to_string()].into_iter().chain(cells).collect()
}

/// A table whose columns also line up as plain text, or nothing if there are no rows.
fn table(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let mut rows: Vec<_> = [header].into_iter().chain(rows).collect();
    rows.get(1)?;
    let widths: Vec<_> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max))
        .collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    });
    Some(lines.collect())
}
