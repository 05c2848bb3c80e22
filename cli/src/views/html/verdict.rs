//! A comparison or a check as a page: the rules, and both sides' figures for each heap.

use super::data::{FrameLimit, PageData, SiteFacts};
use super::figures::FigureDescription;
use super::page::{self, PageContent, RuleData, VerdictData};
use super::pruning::ShareScale;
use super::rows::{FigureColumns, FigureRow, RowBuilder};
use super::stacks::{OTHER, PageFrame, PageStacks};
use crate::comparison::{ChangeStatus, HeapChange, Verdict};
use crate::model::metrics::{Metric, Metrics};
use crate::replay::MALLOC;
use crate::symbols::shorten;
use crate::views::diff::selection::{DiffOptions, changed_roots, focus};
use crate::views::diff::wording;
use crate::views::frame_tree::ROOT;
use std::collections::BTreeMap;
use std::io::{self, Write};

const BREACHES_OF_A_RULE: usize = 10;
const CUT: &str = "(more callers)";

/// Writes the page of a verdict. `title` names the inputs.
pub fn write(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions, title: &str) -> io::Result<()> {
    let rules = verdict.outcomes.iter().map(|outcome| {
        let rule = outcome.rule.to_string();
        let rest = outcome.breaches.len().saturating_sub(BREACHES_OF_A_RULE);
        let breaches = outcome.breaches.iter().take(BREACHES_OF_A_RULE).map(|breach| {
            let words = wording::violation(outcome, breach, options);
            words.strip_prefix(&format!("{rule}: ")).unwrap_or(&words).to_owned()
        });
        RuleData {
            breaches: breaches.chain((rest != 0).then(|| format!("and {rest} more"))).collect(),
            rule,
            matches_nothing: outcome.matches_nothing,
        }
    });
    let mut paths = verdict.heaps.iter().flat_map(|heap| &heap.sites).flat_map(|site| &site.paths);
    let grown =
        changed_roots(verdict, &verdict.heaps[0]).first().filter(|root| verdict.base.is_some() && root.delta() > 0);
    let grown = grown.map(|root| {
        format!("The root that grew most is {}: {}.", root.label, wording::change(Metric::ReachableBytes, root.delta()))
    });
    let entry = VerdictData {
        title: title.to_owned(),
        headline: wording::headline(verdict),
        outcome: match verdict.passed() {
            false => "failed",
            true if verdict.outcomes.is_empty() => "none",
            true => "passed",
        },
        scope: wording::scope(verdict).into_iter().chain(grown).reduce(|one, other| format!("{one} {other}")),
        gaps: verdict.gaps.iter().map(|gap| gap.message.clone()).collect(),
        rules: rules.collect(),
        cut_paths: paths.any(|change| change.path.cut),
    };
    let sizes = [FrameLimit::MAIN].into_iter().chain(std::iter::repeat(FrameLimit::SIDE));
    // The page opens on its first sheet.
    let broken = verdict.breaches().next().map(|(outcome, _)| &outcome.heap);
    let mut heaps = Vec::from_iter(&verdict.heaps);
    heaps.sort_by_key(|heap| (Some(&heap.heap) != broken, heap.with_standing(ChangeStatus::Changed).next().is_none()));
    let sheets = heaps.into_iter().zip(sizes).map(|(heap, size)| heap_data(verdict, heap, options, size)).collect();
    page::write(out, &PageContent::Verdict { sheets, verdict: entry })
}

fn heap_data(verdict: &Verdict, heap: &HeapChange, options: &DiffOptions, size: FrameLimit) -> PageData {
    let mut stacks = PageStacks::new();
    let mut sites = BTreeMap::new();
    let mut paths = Vec::new();
    for (position, site) in heap.sites.iter().enumerate() {
        let id = position.to_string();
        let spot = site.spot(focus(verdict));
        let (function, own) = (&site.key.function, site.own(focus(verdict)));
        let frame = stacks.frame(&PageFrame {
            name: &shorten(function),
            full: function,
            file: spot.map_or(&site.key.place, |spot| wording::file(spot, options)),
            line: spot.and_then(|spot| spot.line),
            site: &id,
            own: own.is_some_and(|own| own.0 == &**function),
            ..PageFrame::default()
        });
        let mut remarks = wording::remarks(verdict, heap, site);
        let own = own.filter(|own| own.0 != &**function);
        let share = || wording::own_share(verdict, site).map(|share| share + " ").unwrap_or_default();
        remarks.extend(own.map(|(function, spot)| format!("{}from {}", share(), wording::caller(function, spot))));
        remarks.extend(match site.standing {
            ChangeStatus::Changed => None,
            ChangeStatus::Bystander => Some("allocating as before".to_owned()),
            ChangeStatus::Same | ChangeStatus::Ambient => Some("within the tolerance".to_owned()),
        });
        sites.insert(id, SiteFacts { remarks, ..SiteFacts::default() });
        paths.extend(site.paths.iter().map(|path| (frame, path)));
    }

    // What changed has the first claim on the room.
    let sizes = ShareScale::of(paths.iter().flat_map(|(_, path)| [path.base.counted(), path.new.counted()]));
    let changes = ShareScale::of(paths.iter().map(|(_, path)| path.delta().counted()));
    paths.sort_by_cached_key(|(_, path)| {
        std::cmp::Reverse(changes.weigh(&path.delta().counted()).max(sizes.weigh(&path.new.counted())).to_bits())
    });
    let mut table = RowBuilder::default();
    // The base and the new figures of each of the table's rows.
    let mut sides = Vec::<[Metrics; 2]>::new();
    let mut pruned = 0;
    let mut callers = hashbrown::HashMap::new();
    for (site, change) in paths {
        let fits = stacks.node_count() < size.0;
        pruned += usize::from(!fits);
        let mut node = ROOT;
        if change.path.cut || !fits {
            let frame = stacks.stand_in(if fits { CUT } else { OTHER }, "");
            node = stacks.child(node, frame);
        }
        for caller in change.path.callers.iter().rev().filter(|_| fits) {
            let add = || stacks.frame(&PageFrame { name: &shorten(caller), full: caller, ..PageFrame::default() });
            let frame = *callers.entry(caller).or_insert_with(add);
            node = stacks.child(node, frame);
        }
        let row = table.add([stacks.child(node, site), 0, 0], FigureRow::default()) as usize;
        sides.resize(table.rows.len(), Default::default());
        sides[row][0] += change.base;
        sides[row][1] += change.new;
    }

    let mut main = wording::columns(
        verdict,
        &heap.with_standing(ChangeStatus::Changed).map(|site| (heap, site)).collect::<Vec<_>>(),
    );
    main.sort_by_key(|&metric| Some(metric) != focus(verdict));
    // The page makes every figure by adding up paths.
    let can_show = |metric: Metric| {
        let survives = verdict.sample_bytes.is_none() || metric.info().survives_sampling(heap.heap == MALLOC);
        survives && heap.knows(metric) && metric.info().adds_up
    };
    main.retain(|&metric| can_show(metric));
    let is_used = |metric| main.contains(&metric) || sides.iter().flatten().any(|side| side[metric] != 0);
    let figures: Vec<_> = Metric::ALL.iter().copied().filter(|&metric| can_show(metric) && is_used(metric)).collect();
    let columns = |side: usize| -> FigureColumns {
        figures.iter().map(|&metric| (metric.name(), sides.iter().map(|row| row[side][metric]).collect())).collect()
    };
    let mut rows = table.pack(&[], false);
    rows.figures = columns(1);
    rows.base = verdict.base.as_ref().map(|_| columns(0));
    PageData {
        heap: heap.heap.clone(),
        figures: figures.into_iter().map(|metric| FigureDescription::new(metric.info())).collect(),
        main: main.into_iter().map(Metric::name).collect(),
        sample_bytes: verdict.sample_bytes.filter(|_| heap.heap == MALLOC),
        warnings: verdict.warnings.iter().map(|warning| warning.message.clone()).collect(),
        stacks,
        rows,
        pruned,
        sites,
        rises: Vec::new(),
        run: None,
        scans: None,
        part_rows: Vec::new(),
    }
}
