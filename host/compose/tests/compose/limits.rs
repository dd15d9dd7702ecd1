use crate::Setup;

#[test]
fn files_past_a_limit_are_refused() {
    let doubling = (1..40).map(|level| format!("    a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let laughs = format!("- id: front\n  config:\n    a0: &a0 x\n{}", doubling.collect::<String>());
    let wide = format!("- id: front\n  config: {{ a: &a {}, b: [{}] }}", "x".repeat(100_000), "*a,".repeat(100_000));
    let cases = [
        (laughs, "limit"),
        (wide, "expands to over the limit of 8 MiB"),
        (format!("- {{ id: front, config: '{}' }}", "${PATH}".repeat(100_000)), "over the limit of 8 MiB"),
        ("- &a [*a]".into(), "limit"),
        ("[".repeat(200_000), "nested deeper than the limit of 32 levels"),
        ("- ".repeat(200_000), "nested deeper than the limit of 32 levels"),
        ("#".repeat((1 << 20) + 1), "over the limit of 1 MiB"),
    ];
    for (patch, expected) in cases {
        let error = Setup::with_patch(&patch).error();
        assert!(error.contains(expected) && error.len() < 500, "{error:.600}");
    }
}

#[test]
fn groups_built_up_by_patches_have_a_depth_limit() {
    let nested = (1..100).map(|level| format!("- {{ id: g{}, insert: [{{ id: g{level}, rows: [] }}] }}\n", level - 1));
    let patch = format!("- insert: [{{ id: g0, rows: [] }}]\n{}", nested.collect::<String>());
    assert!(Setup::with_patch(&patch).error().contains("groups are nested deeper than the limit"));
}

#[test]
fn thousands_of_rows_and_modest_aliases_compose() {
    let rows = (1..5000).map(|row| format!("  - {{ id: r{row}, plugin: x, grant: *shared }}\n"));
    let patch =
        format!("- insert:\n  - {{ id: r0, plugin: x, grant: &shared {{ env: [A] }} }}\n{}", rows.collect::<String>());
    let rows = Setup::with_patch(&patch).rows();
    assert_eq!((rows.len(), rows[5003].grant.env.as_slice()), (5004, &["A".to_string()][..]));
}

#[test]
fn a_manifest_may_ask_only_for_what_a_user_can_review() {
    let asks =
        |grant: &str| tenon_compose::Manifest::parse(&format!("asks: {grant}")).map_err(|error| error.to_string());
    assert!(asks("{ dirs: [{ read: /data }, { write: workspace }] }").is_ok());
    assert!(asks("{ dirs: [{ read: . }] }").unwrap_err().contains("starts with / or ~"));
    assert!(asks("{ dirs: [{ read: /data/../etc }] }").unwrap_err().contains("has no `..`"));
    assert!(asks(&format!("{{ http: [{}] }}", "a.example,".repeat(1000))).unwrap_err().contains("over the limit"));
}
