//! A capture against the whole stream, for every small size, limit and way of arriving.

use tenon_os::process::Capture;

#[test]
fn an_excerpt_is_the_stream_without_its_middle() {
    const WHOLE: usize = 24;
    let stream: Vec<u8> = (0..30).collect();
    for (head_limit, tail_limit) in [(0, 0), (0, 7), (4, 0), (4, 7), (20, 20)] {
        for piece in [1, 3, 8, 30] {
            let mut capture = Capture::new(head_limit, tail_limit, WHOLE as u64);
            for chunk in stream.chunks(piece) {
                capture.push(chunk);
                let size = capture.size() as usize;
                let in_memory = size <= head_limit + tail_limit;
                let whole = (in_memory || size <= WHOLE).then(|| stream[..size].to_vec());
                assert_eq!(capture.read_whole(0, u64::MAX), whole);

                for (offset, head, tail) in (0..=size).flat_map(|at| [(at, 0, 5), (at, 3, 3), (at, 99, 99)]) {
                    let excerpt = capture.excerpt(offset as u64, head as u64, tail as u64);
                    let rest = &stream[offset..size];
                    assert!(rest.starts_with(&excerpt.head) && rest.ends_with(&excerpt.tail));
                    assert!(excerpt.head.len() <= head && excerpt.tail.len() <= tail);
                    assert_eq!(excerpt.head.len() + excerpt.omitted as usize + excerpt.tail.len(), rest.len());
                    let fits = rest.len() <= head + tail && (in_memory || rest.len() <= tail_limit);
                    assert_eq!(excerpt.omitted == 0, fits, "{head_limit} {tail_limit} {size} {offset} {excerpt:?}");
                }
            }
        }
    }
}
