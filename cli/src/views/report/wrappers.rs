//! The advice to skip the listed sites that only pass sizes on.

use super::sites::Ranking;
use crate::model::units;
use crate::profile::Report;
use crate::views::document::Section;
use crate::views::escape::shell_word;
use crate::views::names;

/// The least share of a list that makes a site worth the advice, in percent.
const NOTABLE_PERCENT: i128 = 5;
const MOST_SHOWN: usize = 4;

/// The wrappers among the sites that lead the rankings, and the flags that skip them all.
pub fn advice<'a>(report: &Report, rankings: &[Ranking]) -> Option<Section<'a>> {
    let (mut judged, mut findings, mut flags) = (Vec::new(), Vec::new(), Vec::new());
    let totals = report.total_metrics();
    for ranking in rankings {
        for site in &ranking.sites.top {
            let [part, whole] = [site.metrics, totals].map(|metrics| i128::from(metrics[ranking.metric]).abs());
            if 100 * part < NOTABLE_PERCENT * whole || findings.len() == MOST_SHOWN || judged.contains(&site.position) {
                continue;
            }
            judged.push(site.position);
            let Some(wrapper) = report.wrapper(site.site) else { continue };
            let skips = wrapper.skips.iter().map(|pattern| format!("--skip {}", shell_word(pattern)));
            let new: Vec<_> = skips.filter(|flag| !flags.contains(flag)).collect();
            if !new.is_empty() {
                let (name, callers) = (names::site(site.site).what, units::counted(wrapper.callers as i64, "caller"));
                findings.push(format!("{name} seems to be a wrapper: it only passes on sizes that {callers} choose"));
                flags.extend(new);
            }
        }
    }
    (!flags.is_empty()).then_some(Section::Advice { findings, remedy: "To make the callers the sites, add", flags })
}
