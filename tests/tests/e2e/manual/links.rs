use std::path::Path;
use tracker_tests::{Page, project};

#[test]
fn relative_links_and_their_anchors_resolve() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in Page::all() {
        for link in page.links().into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let path = Path::new(&page.path);
            let path = if file.is_empty() { path.to_owned() } else { path.with_file_name(file) };
            let has_anchor = || Page::named(path.to_str().unwrap()).anchors().iter().any(|known| known == anchor);
            if !(project().join(&path).exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.path));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 50, "of {count} links: {broken:#?}");
}
