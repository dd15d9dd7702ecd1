//! `read_image`.

use tenon_tests::Tenon;

use crate::*;

/// One white pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

#[test]
fn a_picture_reaches_a_model_that_can_see() {
    let mut agent = Puppet::on(|model| {
        let (tenon, models) = (Tenon::new(), json!([{"id": "eyes", "input": ["text", "image"]}, {"id": "blind"}]));
        let route = json!({"api": "anthropic-messages", "baseURL": model.url(), "models": models});
        tenon.settings(&json!({"model": "local/blind", "providers": {"local": route}}).to_string());
        tenon
    });
    agent.tenon.write("misnamed.png", GIF);
    agent.expect("read_image", file("misnamed.png"), "the model blind cannot see pictures");
    agent.finish();

    agent.start(&["--model", "local/eyes"]);
    agent.tenon.write("cut.gif", &GIF[..20]);
    agent.tenon.write("text.png", "words");
    agent.tenon.write("huge.gif", [GIF, &vec![0; 5 << 20]].concat());
    agent.expect("read_image", file("cut.gif"), "not a whole PNG");
    agent.expect("read_image", file("text.png"), "not a whole PNG");
    agent.expect("read_image", file("huge.gif"), "scale a copy down");
    agent.expect("read_image", file("misnamed.png"), "image/gif, 1 by 1 pixels");
    agent.finish();
    let sent = agent.model.last_request().json.to_string();
    assert!(sent.contains("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=") && sent.contains("image/gif"));
}
