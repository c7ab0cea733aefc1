//! An SVG bar chart of CPU time: a panel for each workload and role.

use super::figure;
use crate::{
    contender::{Contender, Role},
    results::Results,
    workload::Workload,
};

const ROLES: [(Role, &str); 3] =
    [(Role::Server, "servers"), (Role::Client, "clients"), (Role::Proxy, "proxies")];

const MARGIN: usize = 16;
const LINE: usize = 18;
const PANEL_WIDTH: usize = 350;
const LABEL_WIDTH: usize = 120;
const LONGEST_BAR: f64 = 170.0;

/// The scale ends at this many times the best peer's cost, so that the close bars can be compared.
const SCALE: f64 = 3.0;

pub fn chart(results: &Results) -> String {
    let contenders = results.contenders();
    let roles = ROLES.iter().filter(|(role, _)| contenders.iter().any(|one| one.role() == *role));
    let roles: Vec<_> = roles.collect();

    let mut panels = String::new();
    let mut top = MARGIN + 3 * LINE;
    for workload in results.workloads() {
        let mut most_bars = 0;
        for (column, (role, name)) in roles.iter().enumerate() {
            let bars = bars(results, workload, *role);
            most_bars = most_bars.max(bars.len());
            panels += &format!(
                "<g transform='translate({} {top})'>\n\
                 <text font-weight='bold'>{workload}: {name}</text>\n{}</g>\n",
                MARGIN + column * PANEL_WIDTH,
                bars.concat(),
            );
        }
        top += (most_bars + 2) * LINE;
    }

    let width = 2 * MARGIN + roles.len() * PANEL_WIDTH;
    let title = "CPU time in µs a request (less is better)";
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{top}' \
         viewBox='0 0 {width} {top}' font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <title>{title}</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{MARGIN}' y='{}' font-size='14' font-weight='bold'>{title}</text>\n\
         <text x='{MARGIN}' y='{}'>Blue is mcp-extend. A bar marked » is cut short.</text>\n\
         {panels}</svg>\n",
        MARGIN + LINE / 3,
        MARGIN + LINE / 3 + LINE,
    )
}

fn bars(results: &Results, workload: Workload, role: Role) -> Vec<String> {
    let mut costs: Vec<_> = (results.contenders().into_iter())
        .filter(|contender| contender.role() == role)
        .filter_map(|contender| Some((contender, results.get(contender, workload)?.cpu_us)))
        .collect();
    costs.sort_by(|a, b| a.1.total_cmp(&b.1));
    let dearest = costs.last().map_or(0.0, |&(_, cost)| cost);
    let best_peer = costs.iter().find(|(one, _)| !one.is_ours() && *one != Contender::Floor);
    let full = best_peer.map_or(dearest, |(_, cost)| dearest.min(SCALE * cost));

    let bars = costs.iter().zip(1..).map(|(&(contender, cost), line)| {
        let length = LONGEST_BAR * (cost / full).min(1.0);
        format!(
            "<g transform='translate({LABEL_WIDTH} {})'>\
             <text x='-6' text-anchor='end'>{contender}</text>\
             <rect y='-11' width='{length:.1}' height='13' fill='{}'/>\
             <text x='{:.1}'>{}{}</text></g>\n",
            line * LINE,
            if contender.is_ours() { "#0969da" } else { "#afb8c1" },
            length + 4.0,
            if cost > full { "» " } else { "" },
            figure(cost),
        )
    });
    bars.collect()
}
