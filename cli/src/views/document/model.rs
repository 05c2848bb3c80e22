//! The parts of a document. Their text is plain: each renderer escapes it in its own way.

use crate::profile::{CallTree, NodeId};
use crate::views::names::ShortName;
use crate::views::own_code::Callers;

/// A report or a verdict, laid out but not yet rendered.
pub struct Document<'a> {
    pub header: DocumentHeader,
    pub body: Vec<Section<'a>>,
    /// The warnings, which a terminal shows last and Markdown shows under the header.
    pub warnings: Vec<String>,
}

pub enum DocumentHeader {
    Run(RunHeader),
    Verdict(VerdictHeader),
}

/// The top of a report: what ran, and its totals.
pub struct RunHeader {
    pub command: String,
    /// A line such as `3 processes, 42.1 s, exact`.
    pub facts: String,
    /// What the figures are limited to.
    pub scope: Option<String>,
    /// Whether amounts come with a standard error.
    pub estimated: bool,
    /// What is lost and what is still reachable, if a scan tells.
    pub verdict: Vec<Headline>,
    /// The totals of the heap that is shown.
    pub heap_totals: Vec<Headline>,
    /// The totals of the whole run, such as its RSS.
    pub run_totals: Vec<Headline>,
    pub advice: Option<String>,
    pub caveats: Vec<String>,
}

/// A total in words. Its value stands between the two other parts.
pub struct Headline {
    pub before: String,
    pub value: String,
    pub after: String,
}

/// The top of a comparison or a check: its result, and what failed.
pub struct VerdictHeader {
    pub headline: String,
    pub passed: bool,
    /// The reasons why the input cannot be judged.
    pub missing_data: Vec<String>,
    pub failures: Vec<RuleFailures>,
}

/// The places at which one rule fails.
pub struct RuleFailures {
    pub listed: Vec<RuleFailure>,
    pub left_out: usize,
}

pub struct RuleFailure {
    pub message: String,
    /// The site that added most.
    pub culprit: Option<String>,
}

/// One part of the body of a document.
pub enum Section<'a> {
    /// A sentence that belongs to the header.
    Note(String),
    /// A sentence that stands by itself.
    Paragraph(&'static str),
    /// The live bytes in columns of equal time. Only a terminal draws them.
    Graph(Vec<i64>),
    SummaryTable(SummaryTable),
    Traffic(Vec<TrafficList>),
    Sites(SiteList<'a>),
    /// The sites that grew one buffer very often.
    ReallocChains {
        title: &'static str,
        rows: Vec<ChainRow>,
    },
    /// Some findings, and the flags that they call for, which are quoted for a shell.
    Advice {
        findings: Vec<String>,
        remedy: &'static str,
        flags: Vec<String>,
    },
    HeapTotals(HeapTotals),
    Changes(ChangeTable),
    /// The sites whose function was renamed or moved, and which are otherwise as they were.
    Renamed {
        title: &'static str,
        rows: Vec<ChangedSite>,
        left_out: usize,
    },
}

/// Heaps or processes side by side, with three numbers each.
pub struct SummaryTable {
    pub title: &'static str,
    pub columns: [&'static str; 3],
    /// What a row stands for.
    pub noun: &'static str,
    pub rows: Vec<SummaryRow>,
}

pub struct SummaryRow {
    pub cells: [String; 3],
    /// The row's level in a tree, or 0.
    pub depth: usize,
    pub name: String,
    pub remarks: String,
}

/// The GPU's blocks, ranked by one kind of traffic.
pub struct TrafficList {
    pub title: String,
    pub rows: Vec<TrafficRow>,
    /// A note on the rows that are left out. They have no sum, since heaps are never added.
    pub more: Option<String>,
}

pub struct TrafficRow {
    pub amount: String,
    /// The row's share of all traffic of this kind.
    pub share: String,
    pub name: String,
    pub site: ShortName,
    pub heap: String,
}

/// Sites, ranked by a figure or by their rate of growth.
pub struct SiteList<'a> {
    pub title: String,
    pub quantity: Quantity,
    /// What a row stands for, such as `site` or `thread`.
    pub noun: &'static str,
    pub rows: Vec<SiteRow<'a>>,
    /// The amount and the name of the row that makes the list add up.
    pub others: Option<(AmountText, String)>,
    pub remarks: Vec<String>,
}

/// What the amounts of a [`SiteList`] are.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Size,
    Count,
    Rate,
}

#[derive(Default)]
pub struct AmountText {
    pub value: String,
    /// The standard error, which is empty for an exact value.
    pub error: String,
    /// The share of the total, which is empty where there is none.
    pub share: String,
}

impl AmountText {
    /// The value and its standard error, as in `~12 MiB ±1.2 MiB`.
    pub fn with_error(&self) -> String {
        format!("{} {}", self.value, self.error).trim_end().to_owned()
    }
}

pub struct SiteRow<'a> {
    pub amount: AmountText,
    pub site: SiteLabel,
    /// The title and the text of each line that says whether its blocks are lost, or what holds them.
    pub notes: Vec<(String, String)>,
    /// The details that `--stacks` asks for.
    pub details: Option<SiteDetails<'a>>,
}

pub struct SiteLabel {
    pub name: ShortName,
    /// Whether the name's place is a module, for want of a source file.
    pub in_module: bool,
    pub callers: Callers,
}

pub struct SiteDetails<'a> {
    /// The title and the text of each histogram, such as that of sizes.
    pub histograms: Vec<(&'static str, String)>,
    pub stacks: Vec<StackRow<'a>>,
    /// The amount and the name of the row for the stacks that are left out.
    pub other_stacks: Option<(String, String)>,
}

/// One stack of a site. Its frames are expanded only as it is written, since a report may list very many.
pub struct StackRow<'a> {
    pub amount: String,
    pub tree: &'a CallTree,
    pub node: NodeId,
    pub remark: Option<&'static str>,
}

pub struct ChainRow {
    /// The count of reallocs in the longest chain.
    pub length: String,
    pub site: SiteLabel,
    pub description: String,
}

/// The totals of one heap in a comparison or a check, a row for each figure.
pub struct HeapTotals {
    pub heap: String,
    pub has_base: bool,
    pub rows: Vec<TotalRow>,
}

pub struct TotalRow {
    pub figure: &'static str,
    /// The base, the new value and the change; or, in a check, the value alone.
    pub cells: Vec<String>,
    pub remark: String,
}

/// The sites that changed, with a column for each figure.
pub struct ChangeTable {
    pub columns: Vec<&'static str>,
    pub rows: Vec<ChangeRow>,
    /// The cells and the name of each row that makes a heap's sites add up.
    pub others: Vec<(Vec<String>, String)>,
}

pub struct ChangeRow {
    pub cells: Vec<String>,
    pub site: ChangedSite,
    pub paths: Vec<PathRow>,
}

pub struct ChangedSite {
    pub function: String,
    /// The file or the module, as a baseline has it.
    pub file: String,
    /// The file and the line that changed most, where those are known.
    pub place: String,
    pub remarks: String,
}

/// One way by which a changed site is reached.
pub struct PathRow {
    /// The path's part of the change, or `None` if it has all of it.
    pub cells: Option<Vec<String>>,
    pub callers: String,
}
