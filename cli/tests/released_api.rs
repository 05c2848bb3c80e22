//! Names the released interface of the libraries `tracker` and `track-format`, so that a break stops the build.
//!
//! Each released module has one here, which imports its items, names their methods and fields, and matches on every
//! struct that a program can build and on every enum. Lines are added when a release adds to the interface, and never
//! changed.

#![allow(unused, clippy::no_effect, clippy::unused_unit)]

mod tracker_commands {
    use tracker::commands::main;
}

mod tracker_commands_follow {
    use tracker::commands::follow::{Follower, Tally, release_the_ended};

    fn items() {
        _ = (
            Follower::start,
            Follower::with_logbooks,
            Follower::catch_up,
            Follower::is_recording,
            Follower::snapshot,
            Follower::parts,
            Follower::profile,
        );
        _ = (Tally::of, Tally::subtract_from);
    }
}

mod tracker_compare {
    use tracker::compare::{
        Breach, CallerPath, Condition, Difference, Flaw, FlawKind, Gate, HeapChange, HeapSites, Limit, Measure,
        NoiseFloor, Notice, Outcome, PathChange, Rule, Side, SiteChange, SiteKey, Span, SpanSummary, Spot, Standing,
        Summary, Verdict, magnitude, parse_amount,
    };

    fn items() {
        _ = |Breach { base, new, allowed, estimated, culprit }: Breach| ();
        _ = |CallerPath { callers, cut }: CallerPath| ();
        _ = |Condition { heap, figure, limit, text }: Condition| ();
        _ = |it: Difference| match it {
            Difference::Kept | Difference::Added | Difference::Gone | Difference::Renamed(_) | Difference::Moved(_) => {
                ()
            }
        };
        _ = |Flaw { kind, detail }: Flaw| ();
        _ = |it: FlawKind| match it {
            FlawKind::Incomplete
            | FlawKind::Killed
            | FlawKind::Running
            | FlawKind::HiddenAllocator
            | FlawKind::TooShort
            | FlawKind::ChangedBinary
            | FlawKind::MissingSymbols
            | FlawKind::Partial => (),
        };
        _ = (FlawKind::ALL, FlawKind::code, FlawKind::loses_figures);
        _ = |Gate { heap, rules, noise, allow_incomplete, one_run }: Gate| ();
        _ = (Gate::spans, Gate::vet, Gate::judge);
        _ = |HeapChange { heap, base, new, sites }: HeapChange| ();
        _ = (HeapChange::between, HeapChange::of_one, HeapChange::delta, HeapChange::with_standing);
        _ = |HeapSites { totals, sites }: HeapSites| ();
        _ = |it: Limit| match it {
            Limit::Absolute(_) | Limit::Increase(_) | Limit::Share(_) => (),
        };
        _ = (Limit::needs_base, Limit::allowed);
        _ = |Measure { value, low, high, error }: Measure| ();
        _ = (
            Measure::exact,
            Measure::of,
            Measure::widen,
            Measure::remove,
            Measure::ceiling,
            Measure::floor,
            Measure::reached,
        );
        _ = |NoiseFloor { bytes, allocations }: NoiseFloor| ();
        _ = (
            NoiseFloor::or,
            NoiseFloor::of,
            NoiseFloor::differs,
            NoiseFloor::differs_in_itself,
            NoiseFloor::is_ambient,
        );
        _ = |Notice { code, message }: Notice| ();
        _ = |Outcome { rule, heap, matches_nothing, breaches }: Outcome| ();
        _ = |PathChange { path, spots, base, new, above_all }: PathChange| ();
        _ = PathChange::delta;
        _ = |Rule { condition, scope }: Rule| ();
        _ = (Rule::heap, Rule::span, Rule::is_about_sites);
        _ = |Side { summary, span }: Side| ();
        _ = |SiteChange { key, difference, standing, absorbed, base, new, paths, .. }: SiteChange| ();
        _ = (SiteChange::delta, SiteChange::former, SiteChange::spot, SiteChange::changed_paths);
        _ = |SiteKey { place, function }: SiteKey| ();
        _ = (SiteKey::file, SiteKey::lacks_name, SiteKey::is_runtime);
        _ = |Span { process, window }: Span| ();
        _ = |SpanSummary { span, flaws, warnings, heaps }: SpanSummary| ();
        _ = SpanSummary::add;
        _ = |Spot { file, line }: Spot| ();
        _ = |it: Standing| match it {
            Standing::Same | Standing::Changed | Standing::Bystander | Standing::Ambient => (),
        };
        _ = |Summary { runs, sample_bytes, options, suppressions, spans }: Summary| ();
        _ = (Summary::span, Summary::abridge, Summary::of_runs);
        _ = |Verdict { base, new, base_runs, sample_bytes, heaps, outcomes, gaps, warnings }: Verdict| ();
        _ = (Verdict::breaches, Verdict::passed);
    }
}

mod tracker_compare_baseline {
    use tracker::compare::baseline::{is_baseline, parse, write};
}

mod tracker_compare_budget {
    use tracker::compare::budget::{Budget, read};

    fn items() {
        _ = |Budget { noise, rules }: Budget| ();
    }
}

mod tracker_excerpts {
    use tracker::excerpts::{Excerpt, Place, SourceFiles};

    fn items() {
        _ = |SourceFiles { sysroot, run_started }: SourceFiles| ();
        _ = SourceFiles::excerpt;
    }
}

mod tracker_figures {
    use tracker::figures::{Errors, Figure, Figures, Rounder};

    fn items() {
        _ = (Errors::empty, Errors::is_estimate, Errors::of, Errors::variance, Errors::set_variance);
        _ = |it: Figure| match it {
            Figure::Allocations
            | Figure::AllocatedBytes
            | Figure::PeakBytes
            | Figure::LeakedBytes
            | Figure::LeakedAllocations
            | Figure::SuppressedBytes
            | Figure::SuppressedAllocations
            | Figure::TemporaryAllocations
            | Figure::LiveBytes
            | Figure::LiveAllocations
            | Figure::GrowthBytes
            | Figure::SurvivorBytes
            | Figure::ToDeviceBytes
            | Figure::ToHostBytes
            | Figure::PeerBytes
            | Figure::CpuFaults
            | Figure::GpuFaults => (),
        };
        _ = (
            Figure::ALL,
            Figure::name,
            Figure::TRAFFIC,
            Figure::needs_gpu_heap,
            Figure::is_bytes,
            Figure::survives_sampling,
            Figure::from_name,
        );
        _ = |Figures {
                 allocations,
                 allocated_bytes,
                 peak_bytes,
                 leaked_bytes,
                 leaked_allocations,
                 suppressed_bytes,
                 suppressed_allocations,
                 temporary_allocations,
                 live_bytes,
                 live_allocations,
                 growth_bytes,
                 survivor_bytes,
                 to_device_bytes,
                 to_host_bytes,
                 peer_bytes,
                 cpu_faults,
                 gpu_faults,
             }: Figures| ();
        _ = Figures::is_zero;
        _ = Rounder::round;
    }
}

mod tracker_replay {
    use tracker::replay::{
        Began, Birth, Class, Course, Ended, Ending, Fault, Flow, Flows, Fullness, GpuFacts, HeapKind, HeapSummary,
        History, Holder, Holders, Launch, Levels, LoadedModule, Logbook, MALLOC, MAX_POINTS, MMAP, Mark, Moment,
        Observer, Parent, Peak, Point, ProcessFacts, ProcessKey, ProcessSummary, Progress, Reallocs, Replay,
        ReplayOptions, Row, RssParts, Search, Shape, Sighting, Snapshot, StackTable, ThreadName, Timeline, Transfers,
        UnwinderComparison, Watcher, Window, highest_peak, process_matches, program_name,
    };

    fn items() {
        _ = |it: Began| match it {
            Began::Allocated | Began::Moved | Began::Cut | Began::Restored => (),
        };
        _ = |Class { least, most, blocks }: Class| ();
        _ = |it: Course| match it {
            Course::Live | Course::Replacing => (),
        };
        _ = |it: Ended| match it {
            Ended::Exit | Ended::Exec | Ended::Killed | Ended::Running => (),
        };
        _ = |it: Ending| match it {
            Ending::Freed
            | Ending::Reallocated
            | Ending::Cleared
            | Ending::Overwritten
            | Ending::Moved
            | Ending::Cut
            | Ending::Live => (),
        };
        _ = |it: Fault| match it {
            Fault::UnknownFree | Fault::UnknownBlock | Fault::Overlap | Fault::BadSize | Fault::BuiltIn => (),
        };
        _ = |Flow { bytes, blocks, allocations, allocated_bytes }: Flow| ();
        _ = (Flows::new, Flows::interval_us, Flows::cells, Flows::shrink_to);
        _ = |Fullness { held_bytes, backing_bytes }: Fullness| ();
        _ = Fullness::add;
        _ = |GpuFacts { stage, troubles, dropped_records, overdue_records }: GpuFacts| ();
        _ = GpuFacts::has_started;
        _ = |it: HeapKind| match it {
            HeapKind::Malloc
            | HeapKind::Mmap
            | HeapKind::Arena
            | HeapKind::Gc
            | HeapKind::Pages
            | HeapKind::Device
            | HeapKind::Managed
            | HeapKind::Pinned => (),
        };
        _ = |HeapSummary {
                 name,
                 kind,
                 peak,
                 fullness,
                 faults,
                 rows,
                 timeline,
                 sampled,
                 history,
                 recorded_live_blocks,
                 shapes,
             }: HeapSummary| ();
        _ = HeapSummary::totals;
        _ = |History { start_us, slot_us, slots, older_frees }: History| ();
        _ = History::changes;
        _ = |Holder {
                 process,
                 heap,
                 start,
                 size,
                 name,
                 stack,
                 thread,
                 birth,
                 allocated_us,
                 began,
                 from_us,
                 ended,
                 until_us,
                 ending_thread,
             }: Holder| ();
        _ = |Holders { snapshot, found, left_out }: Holders| ();
        _ = |Launch { pid, path, time_us }: Launch| ();
        _ = (Levels::slot_us, Levels::readings);
        _ = |LoadedModule { file, bias }: LoadedModule| ();
        _ = (Logbook::new, Logbook::heap);
        _ = |Mark { label, time_us }: Mark| ();
        _ = |it: Moment| match it {
            Moment::Start | Moment::Peak | Moment::End | Moment::Time(_) | Moment::Mark(_) => (),
        };
        _ = |Parent { key, replaced }: Parent| ();
        _ = |Peak { bytes, birth, time_us, fullness }: Peak| ();
        _ = |Point { time_us, most_bytes, last_bytes, rss_bytes, survivor_bytes, last_birth }: Point| ();
        _ = |ProcessFacts {
                 id,
                 run,
                 key,
                 trace,
                 parent,
                 start,
                 start_us,
                 end_us,
                 ended,
                 detached,
                 peak_rss_bytes,
                 rss_parts,
                 rss_doubt_bytes,
                 most_held_bytes,
                 missed_allocations,
                 paused_us,
                 launches,
                 marks,
                 threads,
                 losses,
                 unmatched_frees,
                 misuse,
                 transfers,
                 gpu,
                 unwinders,
                 gone_at_closing,
                 opened_after,
                 window_us,
                 window_reversed,
             }: ProcessFacts| ();
        _ = (
            ProcessFacts::has_older_blocks,
            ProcessFacts::has_unseen_blocks,
            ProcessFacts::in_trace,
            ProcessFacts::thread_label,
            ProcessFacts::label,
        );
        _ = |ProcessSummary { facts, stacks, heaps }: ProcessSummary| ();
        _ = ProcessSummary::heap;
        _ = |Reallocs { count, moved_bytes, longest_chain, longest_chain_bytes }: Reallocs| ();
        _ = (Replay::run, Replay::watched, Replay::advance, Replay::snapshot);
        _ = |ReplayOptions { window, heap, process, by_thread, without_shapes }: ReplayOptions| ();
        _ = |Row { account, stack, thread, name, figures, errors, counters }: Row| ();
        _ = |RssParts {
                 malloc_bytes,
                 malloc_overhead_bytes,
                 mmap_bytes,
                 inherited_bytes,
                 file_bytes,
                 unexplained_bytes,
                 recorder_bytes,
             }: RssParts| ();
        _ = |Search { address, heap, at_closing, limit }: Search| ();
        _ = Search::run;
        _ = |Shape { reallocs, .. }: Shape| ();
        _ = (Shape::sizes, Shape::lifetimes);
        _ = |Sighting {
                 heap,
                 handle,
                 address,
                 size,
                 birth,
                 stack,
                 name,
                 allocating_thread,
                 thread,
                 time_us,
                 after_window,
                 ..
             }: Sighting| ();
        _ = (Sighting::is_born_in_window, Sighting::born_us);
        _ = |Snapshot { processes, damage, untraced, window }: Snapshot| ();
        _ = (Snapshot::sample_bytes, Snapshot::peak_of);
        _ = |StackTable { frames, nodes, modules, .. }: StackTable| ();
        _ = |ThreadName { tid, name }: ThreadName| ();
        _ = (Timeline::points, Timeline::slot_us, Timeline::coarsened);
        _ = |Transfers {
                 to_device_bytes,
                 to_host_bytes,
                 peer_bytes,
                 unplaced_bytes,
                 cpu_faults,
                 gpu_faults,
                 unplaced_faults,
             }: Transfers| ();
        _ = Transfers::total;
        _ = |UnwinderComparison { stacks, differences }: UnwinderComparison| ();
        _ = |Window { since, at }: Window| ();
        _ = Window::is_whole_run;
    }
}

mod tracker_serve {
    use tracker::serve::{Hosts, Request, Response, run};

    fn items() {
        _ = |Hosts { listens_on, names }: Hosts| ();
        _ = Hosts::allows;
        _ = |Request { method, path, .. }: Request| ();
        _ = (Request::header, Request::parameter, Request::is_abandoned);
        _ = (Response::error, Response::no_content, Response::with_header);
    }
}

mod tracker_suppressions {
    use tracker::suppressions::{Clue, Pattern, Suppressions};

    fn items() {
        _ = (Pattern::new, Pattern::as_str, Pattern::matches);
        _ = (
            Suppressions::built_in,
            Suppressions::none,
            Suppressions::add_file,
            Suppressions::fingerprint,
            Suppressions::clue,
        );
    }
}

mod tracker_symbols {
    use tracker::symbols::{
        Debuginfod, Location, ModuleFile, Plumbing, Resolved, Status, SymbolOptions, Symbolizer, shorten,
    };

    fn items() {
        _ = |Location { function, file, line, inlined }: Location| ();
        _ = |ModuleFile { path, build_id, file_size, modified_ns }: ModuleFile| ();
        _ = (Plumbing::new, Plumbing::none, Plumbing::matches);
        _ = |Resolved { status, locations }: Resolved| ();
        _ = |it: Status| match it {
            Status::Lines | Status::NamesOnly | Status::NoSymbols | Status::Missing | Status::Changed => (),
        };
        _ = |SymbolOptions { debug_dirs, sysroot }: SymbolOptions| ();
        _ = (
            Symbolizer::new,
            Symbolizer::with_debuginfod,
            Symbolizer::take_problems,
            Symbolizer::add_stored,
            Symbolizer::resolve,
            Symbolizer::unstored,
        );
    }
}

mod tracker_trace {
    use tracker::trace::{Member, ModuleFile, Process, Trace};

    fn items() {
        _ = |Member { offset, index, .. }: Member| ();
        _ = |Process { id, run, start, events, recording, .. }: Process| ();
        _ = (
            Trace::fold_journals,
            Trace::append_symbols,
            Trace::damage,
            Trace::open,
            Trace::path,
            Trace::processes,
            Trace::is_recording,
            Trace::offset_us,
            Trace::refresh,
            Trace::stored_symbols,
        );
    }
}

mod tracker_units {
    use tracker::units::{bytes, count, counted, duration, estimate, figure, marked, parts, percent};
}

mod tracker_views {
    use tracker::views::{Listing, caveats, omissions};

    fn items() {
        _ = |Listing { sort, top, stacks }: Listing| ();
        _ = Listing::order;
    }
}

mod tracker_views_csv {
    use tracker::views::csv::write;
}

mod tracker_views_diff {
    use tracker::views::diff::Page;

    fn items() {
        _ = |Page { top, stacks, root }: Page| ();
    }
}

mod tracker_views_diff_json {
    use tracker::views::diff::json::write;
}

mod tracker_views_diff_junit {
    use tracker::views::diff::junit::write;
}

mod tracker_views_diff_markdown {
    use tracker::views::diff::markdown::write;
}

mod tracker_views_diff_text {
    use tracker::views::diff::text::{write, write_breaches, write_warnings};
}

mod tracker_views_escape {
    use tracker::views::escape::{csv_cell, markdown, printable, shell_command, shell_word, xml};
}

mod tracker_views_export {
    use tracker::views::export::{caveat, default_figure};
}

mod tracker_views_export_blocks {
    use tracker::views::export::blocks::{BlockWriter, Selection, Stream, Watcher, Weight};

    fn items() {
        _ = |Selection { profile, facts, .. }: Selection| ();
        _ = Selection::all;
        _ = Stream::to;
        _ = |Watcher(_): Watcher| ();
        _ = |Weight { bytes, blocks }: Weight| ();
    }
}

mod tracker_views_export_dhat {
    use tracker::views::export::dhat::writer;
}

mod tracker_views_export_events {
    use tracker::views::export::events::{HEADER, writer};
}

mod tracker_views_export_flamegraph {
    use tracker::views::export::flamegraph::write;
}

mod tracker_views_export_folded {
    use tracker::views::export::folded::write;
}

mod tracker_views_export_heapprofile {
    use tracker::views::export::heapprofile::write;
}

mod tracker_views_export_heaptrack {
    use tracker::views::export::heaptrack::writer;
}

mod tracker_views_export_massif {
    use tracker::views::export::massif::writer;
}

mod tracker_views_export_pprof {
    use tracker::views::export::pprof::{Contents, write};

    fn items() {
        _ = |Contents { figures, shown, start, duration }: Contents| ();
        _ = (Contents::heap, Contents::allocs, Contents::all);
    }
}

mod tracker_views_export_speedscope {
    use tracker::views::export::speedscope::write;
}

mod tracker_views_found {
    use tracker::views::found::{write_json, write_text};
}

mod tracker_views_html {
    use tracker::views::html::{Page, Sheet, Size, compress, write, write_verdict};

    fn items() {
        _ = |it: Page| match it {
            Page::Served
            | Page::Saved { sheets: _, excerpts: _, opening: _ }
            | Page::Verdict { sheets: _, verdict: _ } => (),
        };
        _ = (Sheet::new, Sheet::places);
        _ = |Size(_): Size| ();
        _ = (Size::MAIN, Size::SIDE);
    }
}

mod tracker_views_json {
    use tracker::views::json::write;
}

mod tracker_views_markdown {
    use tracker::views::markdown::write;
}

mod tracker_views_names {
    use tracker::views::names::{Name, UNNAMED, callers, callers_in, frame, frames_from_site, site, truncation};

    fn items() {
        _ = |Name { what, place }: Name| ();
    }
}

mod tracker_views_text {
    use tracker::views::text::{Page, write, write_summary};

    fn items() {
        _ = |Page { width, command }: Page| ();
    }
}

mod tracker_views_top {
    use tracker::views::top::{Action, Choice, Reading, Top};

    fn items() {
        _ = |it: Action| match it {
            Action::None | Action::Fetch | Action::Repaint | Action::Suspend | Action::Quit => (),
        };
        _ = |Choice { heap, process, filter, count_from, .. }: Choice| ();
        _ = |Reading { profile, choice, processes, counted_from_us, is_recording }: Reading| ();
        _ = (Top::draw, Top::new, Top::choice, Top::show_progress, Top::show, Top::press);
    }
}

mod tracker_views_units {
    use tracker::views::units::{bytes, count, counted, duration, estimate, figure, marked, parts, percent};
}

mod tracker_profile {
    use tracker::profile::{
        Breakdown, Call, CallId, CallTree, Class, Ended, Flow, Flows, Found, FoundBlock, FoundThread, Frame, FrameId,
        Fullness, GroupBy, GrowingStack, Growth, GrowthSurvey, Heap, HeapKind, Mark, Module, Moment, NodeId, Process,
        Profile, ProfileOptions, Ranked, Reallocs, RssParts, Shape, Site, Stack, Step, TimelinePoint, Traffic,
        Transfers, Truncation, UnwinderComparison, Warning, WarningCode, Window,
    };

    fn items() {
        _ = |Breakdown { profile, threads, parts, peaks_us, accounts, layers, flows }: Breakdown| ();
        _ = Breakdown::build;
        _ = |Call { frames, truncation }: Call| ();
        _ = |CallTree { frames, calls, .. }: CallTree| ();
        _ = (
            CallTree::ROOT,
            CallTree::node_count,
            CallTree::parent,
            CallTree::call_id,
            CallTree::frame,
            CallTree::calls_of,
            CallTree::frames_of,
            CallTree::without_plumbing,
            CallTree::truncation,
        );
        _ = |Found {
                 address,
                 at,
                 complete,
                 partial,
                 sample_bytes,
                 running,
                 warnings,
                 several_processes,
                 blocks,
                 left_out,
                 tree,
             }: Found| ();
        _ = Found::build;
        _ = |FoundBlock { holder, node, pid, process, process_ended, thread, ending_thread }: FoundBlock| ();
        _ = |FoundThread { tid, name, label }: FoundThread| ();
        _ = |Frame { function, file, line, module, offset, inlined, plumbing }: Frame| ();
        _ = |it: GroupBy| match it {
            GroupBy::Site
            | GroupBy::Function
            | GroupBy::File
            | GroupBy::Module
            | GroupBy::Thread
            | GroupBy::Process
            | GroupBy::Name => (),
        };
        _ = GroupBy::noun;
        _ = |GrowingStack { node, bytes_per_second, with_others }: GrowingStack| ();
        _ = |Growth { bytes_per_second, error, bytes, from_us, until_us, until_idle, stacks }: Growth| ();
        _ = |GrowthSurvey { judged, replacing_stacks }: GrowthSurvey| ();
        _ = |Heap { name, kind, peak_fullness, live_fullness, figures, errors }: Heap| ();
        _ = |Module { path, name, build_id }: Module| ();
        _ = |Process {
                 pid,
                 parent,
                 started_by,
                 forked,
                 replaced,
                 label,
                 program,
                 command,
                 host,
                 ended,
                 detached,
                 start_us,
                 end_us,
                 peak_rss_bytes,
                 rss_parts,
                 figures,
                 errors,
                 attached,
                 paused_us,
             }: Process| ();
        _ = |Profile {
                 complete,
                 sample_bytes,
                 warnings,
                 hides_malloc,
                 unwinders,
                 window,
                 started,
                 duration_us,
                 processes,
                 heaps,
                 heap,
                 peak_process,
                 peak_time_us,
                 filter,
                 totals,
                 errors,
                 growth,
                 transfers,
                 traffic,
                 timeline,
                 marks,
                 group_by,
                 sites,
                 tree,
             }: Profile| ();
        _ = (
            Profile::build,
            Profile::with_nodes,
            Profile::traffic_by,
            Profile::knows,
            Profile::knows_with,
            Profile::growing,
            Profile::ranked,
            Profile::ranked_nonzero,
        );
        _ = |ProfileOptions { heap, group_by, filter, plumbing, suppressions }: ProfileOptions| ();
        _ = |Site { id, function, file, line, module, offset, label, figures, errors, shape, growth, stacks }: Site| ();
        _ = (Site::id_of, Site::ranked, Site::ranked_nonzero, Site::with_plumbing_joined);
        _ = |Stack { node, figures, errors }: Stack| ();
        _ = |Step { point, bytes }: Step| ();
        _ = |TimelinePoint { time_us, live_bytes, rss_bytes, survivor_bytes }: TimelinePoint| ();
        _ = |Traffic { heap, name, site }: Traffic| ();
        _ = |it: Truncation| match it {
            Truncation::Cut | Truncation::Broken => (),
        };
        _ = |Warning { code, message }: Warning| ();
        _ = |it: WarningCode| match it {
            WarningCode::Incomplete
            | WarningCode::MissingSymbols
            | WarningCode::ChangedBinary
            | WarningCode::UnmatchedFrees
            | WarningCode::UnwindersDiffer
            | WarningCode::UntrackedMemory
            | WarningCode::BrokenStacks
            | WarningCode::HeapMisuse
            | WarningCode::Gpu => (),
        };
    }
}

mod track_format_root {
    use track_format::{Error, VERSION};

    fn items() {
        _ = |it: Error| match it {
            Error::Truncated
            | Error::NoMagic
            | Error::NewerVersion(_)
            | Error::Checksum
            | Error::PastLimit(_)
            | Error::Malformed(_) => (),
        };
    }
}

mod track_format_attach {
    use track_format::attach::{ENTRY, EXCHANGE_BYTES, LEASH_BYTE, Reply, Request, put, take};

    fn items() {
        _ = |it: Reply| match it {
            Reply::Recording(_) | Reply::CannotWrite(_) | Reply::Refused(_) => (),
        };
        _ = |Request { path, depth, interval_us, sample_bytes, paused, loader_locks }: Request| ();
    }
}

mod track_format_control {
    use track_format::control::{ANSWERED, ASKED, COMMAND, Command, END};

    fn items() {
        _ = |it: Command| match it {
            Command::Start | Command::Stop | Command::Mark(_) => (),
        };
        _ = Command::encode;
    }
}

mod track_format_event {
    use track_format::event::{
        EMPTY_STACK, Event, Frame, HeapId, MALLOC_HEAP, MMAP_HEAP, ModuleId, NO_MODULE, Node, StackId, ThreadId, Tick,
    };

    fn items() {
        _ = |it: Event| match it {
            Event::Thread(_)
            | Event::Heap(_)
            | Event::Alloc { address: _, size: _, stack: _ }
            | Event::Free { address: _ }
            | Event::ReallocBegin { address: _ }
            | Event::Realloc { address: _, size: _, stack: _ }
            | Event::ReallocFreed
            | Event::ReallocFailed
            | Event::Tick(_)
            | Event::Note(_) => (),
        };
        _ = |Frame(_): Frame| ();
        _ = (Frame::CUT, Frame::BROKEN, Frame::new, Frame::module, Frame::address);
        _ = |Node { parent, frame }: Node| ();
        _ = |Tick { time_us, rss_kib, file_kib, recorder_kib }: Tick| ();
    }
}

mod track_format_image {
    use track_format::image::{Image, Memory, PT_LOAD, Segment, Symbol};

    fn items() {
        _ = |Image { bias, dynamic, .. }: Image| ();
        _ = |Segment { kind, executable, range }: Segment| ();
        _ = |Symbol { value_at, address, size, name, is_function }: Symbol| ();
    }
}

mod track_format_journal {
    use track_format::journal::{EXTENSION, Progress, SLOT_BYTES, SLOT_WORDS, file_suffix, split_file_name};

    fn items() {
        _ = |Progress { sequence, before, after }: Progress| ();
        _ = (Progress::to_word, Progress::from_word);
    }
}

mod track_format_journal_chunk {
    use track_format::journal::chunk::{CAPACITY, COMMITTED, LANE, MAGIC, PROCESS, PROGRESS, RECORDS, SERIAL};
}

mod track_format_journal_ledger {
    use track_format::journal::ledger::{
        LOSSY, MAGIC, MEMBERS_WRITTEN, PEAK_RSS_KIB, PROCESS, RUN, SLOTS_CLAIMED, TICK, USERS,
    };
}

mod track_format_journal_record {
    use track_format::journal::record::{
        ALLOC, FREE, HEAP_ALLOC, HEAP_FREE, MAX_DEPTH, MAX_SHAPE_SIZE, MAX_VALUE, NOTE, REALLOC, REALLOC_BEGIN,
        REALLOC_FAILED, REALLOC_FREED, REMEMBER, REMEMBERED, REMEMBERED_STACKS, STAMP, THREAD, WIDE_REALLOC, head,
        shape,
    };
}

mod track_format_member {
    use track_format::member::{
        Effort, Framer, GZIP_HEADER_LEN, GZIP_PREFIX, HEADER_LEN, Header, Index, Kind, MAGIC, MAX_BODY, Payload,
    };

    fn items() {
        _ = |it: Effort| match it {
            Effort::Store | Effort::Hurried | Effort::Brisk | Effort::Thorough => (),
        };
        _ = Framer::frame;
        _ = |Header { kind, run, process, sequence, watermark }: Header| ();
        _ = (Header::peek, Header::STORED_PREFIX_LEN, Header::peek_stored);
        _ = |Index { member_len, payload_len, process, sequence, kind }: Index| ();
        _ = (Index::parse, Index::inflate);
        _ = |Kind(_): Kind| ();
        _ = (Kind::START, Kind::EVENTS, Kind::SYMBOLS);
        _ = |Payload { header, body }: Payload| ();
        _ = Payload::parse;
    }
}

mod track_format_merge {
    use track_format::merge::{LaneState, Merged, Source, merge};

    fn items() {
        _ = LaneState::skip;
        _ = |it: Merged| match it {
            Merged::Everything | Merged::UntilFull => (),
        };
    }
}

mod track_format_note {
    use track_format::note::{
        Direction, Ending, GpuMemory, GpuSpan, GpuStage, HeapKind, MAX_TEXT, Module, Note, Paged, Route,
    };

    fn items() {
        _ = |it: Direction| match it {
            Direction::ToDevice | Direction::ToHost => (),
        };
        _ = |it: Ending| match it {
            Ending::Exit | Ending::Exec | Ending::Killed | Ending::Detached => (),
        };
        _ = |it: GpuMemory| match it {
            GpuMemory::Device | GpuMemory::Managed | GpuMemory::Pinned => (),
        };
        _ = |GpuSpan { address, size }: GpuSpan| ();
        _ = |it: GpuStage| match it {
            GpuStage::Awaited | GpuStage::NoDriver | GpuStage::Started => (),
        };
        _ = |it: HeapKind| match it {
            HeapKind::Arena | HeapKind::Gc | HeapKind::Pages | HeapKind::Device => (),
        };
        _ = |Module { id, bias, start, end, path, build_id, file_size, modified_ns }: Module| ();
        _ = |it: Note| match it {
            Note::Module(_)
            | Note::Thread { id: _, tid: _, name: _ }
            | Note::End { how: _, time_us: _, peak_rss_kib: _ }
            | Note::Resumed
            | Note::Lost { reason: _ }
            | Note::Launch { pid: _, path: _ }
            | Note::LaunchFailed { pid: _ }
            | Note::UnwindersCompared { stacks: _, differences: _ }
            | Note::Recording { on: _, time_us: _ }
            | Note::Mark { label: _, time_us: _ }
            | Note::HeapCreated { heap: _, kind: _, name: _ }
            | Note::HeapDestroyed { heap: _ }
            | Note::FreeAll { heap: _ }
            | Note::FreeRange { heap: _, address: _, size: _ }
            | Note::Split { heap: _, address: _, old_size: _, new_size: _ }
            | Note::Unallocated { heap: _, begin: _, end: _, cell: _ }
            | Note::Move { heap: _, from: _, to: _, size: _ }
            | Note::Name { heap: _, address: _, name: _ }
            | Note::Transfer { address: _, size: _, direction: _, time_us: _ }
            | Note::Misuse { what: _ }
            | Note::Remapped { address: _, size: _ }
            | Note::Gpu { stage: _ }
            | Note::GpuHeap { heap: _, memory: _ }
            | Note::GpuTime { time_ns: _ }
            | Note::GpuCopy { route: _, from: _, to: _, bytes: _ }
            | Note::GpuPaging { what: _, address: _, amount: _, time_ns: _ }
            | Note::GpuDropped { count: _ }
            | Note::GpuTrouble { missing: _, reason: _ } => (),
        };
        _ = (Note::encode_into, Note::encoded_len, Note::decode);
        _ = |it: Paged| match it {
            Paged::Moved(_) | Paged::CpuFault | Paged::GpuFault => (),
        };
        _ = |it: Route| match it {
            Route::ToDevice | Route::ToHost | Route::ToPeer => (),
        };
    }
}

mod track_format_pack {
    use track_format::pack::Packer;

    fn items() {
        _ = (
            Packer::new,
            Packer::table,
            Packer::with_table_size,
            Packer::len,
            Packer::is_empty,
            Packer::is_full,
            Packer::stack,
            Packer::thread,
            Packer::alloc,
            Packer::realloc,
            Packer::free,
            Packer::realloc_begin,
            Packer::realloc_freed,
            Packer::realloc_failed,
            Packer::tick,
            Packer::note,
        );
    }
}

mod track_format_process {
    use track_format::process::{Origin, ProcessId, ProcessStart, RunId, liveness_byte, sample_probability};

    fn items() {
        _ = |it: Origin| match it {
            Origin::First | Origin::Exec | Origin::Fork(_) | Origin::Attach => (),
        };
        _ = |ProcessStart {
                 origin,
                 pid,
                 parent_pid,
                 monotonic_us,
                 unix_time_us,
                 host,
                 command,
                 executable,
                 allocator,
                 hiding_allocator,
                 depth,
                 interval_us,
                 sample_bytes,
                 paused,
             }: ProcessStart| ();
        _ = (ProcessStart::encode, ProcessStart::decode);
    }
}

mod track_format_recover {
    use track_format::recover::{is_recovered, processes, recover};
}

mod track_format_settings {
    use track_format::settings::{
        DEFAULT_OUTPUT, OutputFacts, diverted_output, expand_output, parse_duration, parse_size,
    };

    fn items() {
        _ = |OutputFacts { pid, program, host, variable }: OutputFacts| ();
    }
}

mod track_format_symbols {
    use track_format::symbols::{Entry, Place, Symbols};

    fn items() {
        _ = |Entry { address, places }: Entry| ();
        _ = |Place { function, file, line }: Place| ();
        _ = |Symbols { path, build_id, file_size, modified_ns, texts, entries }: Symbols| ();
        _ = (Symbols::encode, Symbols::decode);
    }
}

mod track_format_unpack {
    use track_format::unpack::{Batch, MAX_NODES, MAX_OPS, Unpacker};

    fn items() {
        _ = |Batch { table, first_frame, frames, first_node, nodes, events, ticks, notes }: Batch| ();
        _ = (Batch::decode, Batch::note);
        _ = Unpacker::unpack;
    }
}
