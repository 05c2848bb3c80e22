//! Real output fits `docs/schemas`.

use tracker_tests::{Scratch, project};

const SCRIPT: &str = r#"
json() { name=$1; shift; tracker "$@" --format json >"$name.json" || [ $? -le 2 ]; }
record() { tracker run -o "$1.gz" "${@:2}" >/dev/null || true; }
record exact --unwinder compare -- ./sessions
record sampled --sample 4KiB -- ./sessions
record several -- sh -c './arena; ./collector; exec ./sessions'
record killed -- sh -c 'kill -KILL $$'
record named -- ./app
for trace in exact sampled several killed named; do
    json "report-$trace" report "$trace.gz" --top 3 --stacks 1
    json "diff-check-$trace" check "$trace.gz" --fail-on 'peak_bytes>1'
done
json report-window report exact.gz --since mark:warm --at mark:done --group-by thread
tracker baseline exact.gz exact.gz -o base
json diff-failing diff base several.gz --fail-on 'allocations>+0'
json diff-sampled diff sampled.gz@mark:warm sampled.gz
for trace in exact named; do
    for address in $(tracker export "$trace.gz" --to events | cut -d, -f3 | sed -n '2p;$p'); do
        json "find-$trace-$address" find "$trace.gz" "$address" --last 3
    done
done
"#;

#[test]
fn real_output_fits_and_nothing_else_does() {
    let scratch = Scratch::with("heaps/named_lookup");
    for (source, name) in [("sessions.cpp", "sessions"), ("arena.c", "arena"), ("collector.c", "collector")] {
        scratch.compile(&project().join("examples").join(source), name, &[]);
    }
    scratch.shell(SCRIPT).succeeded();
    assert_eq!(scratch.validate_json().succeeded().stdout, "17 files fit\n");

    let read = |name: &str| std::fs::read_to_string(scratch.join(name)).unwrap();
    for (name, words) in [
        ("report-sampled.json", r#""standard_errors":{"#),
        ("report-several.json", r#""kind":"gc""#),
        ("report-killed.json", r#""ended":"killed""#),
        ("diff-failing.json", r#""violations":[{"#),
        ("diff-check-killed.json", r#""errors":[{"#),
    ] {
        assert!(read(name).contains(words), "{name} lacks {words}");
    }

    let report = read("report-exact.json");
    scratch.write("report-field.json", report.replacen(r#""inlined":"#, r#""novel":1,"inlined":"#, 1));
    scratch.write("report-value.json", report.replacen(r#""ended":"exit""#, r#""ended":"novel""#, 1));
    let refusal = scratch.validate_json();
    let refused: Vec<_> = refusal.stderr.lines().filter_map(|line| line.split(':').next()).collect();
    assert_eq!(refused, ["report-field.json", "report-value.json"], "{refusal:?}");
    assert!(!refusal.stderr.contains("as published") && !refusal.status.success(), "{refusal:?}");
}
