use tenon_tests::{Reply, Role};

use crate::*;

fn in_background(command: &str) -> Value {
    json!({"command": command, "description": "A job", "run_in_background": true})
}

#[test]
fn output_is_read_once_and_never_in_half_a_character() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = Puppet::new();
    let command =
        r"printf 'one\350'; touch began; until [ -e go ]; do sleep 0.01; done; printf '\252\236two' >&2; exit 2";
    puppet.expect("bash", in_background(command), "Started job bash-1");
    puppet.succeeds("until [ -e began ]; do sleep 0.01; done");
    assert_eq!(
        puppet.call("job_output", json!({"job_id": "bash-1", "wait": true, "timeout_ms": 50})),
        "one\n[running]"
    );
    assert_eq!(puppet.call("job_list", json!({})), "bash-1 [running] A job");
    puppet.tenon.write("go", "");
    assert_eq!(puppet.call("job_output", json!({"job_id": "bash-1", "wait": true})), "語two\n[exit code: 2]");
    assert_eq!(puppet.call("job_output", json!({"job_id": "bash-1"})), "[no new output]\n[exit code: 2]");
    puppet.expect("job_output", json!({"job_id": "bash-9"}), "there is no job `bash-9`");
    puppet.finish();
}

#[test]
fn a_killed_job_takes_its_tree_along_and_frees_its_place() {
    tenon_tests::needs!("setsid", "flock", Sandbox);
    let mut puppet = patched(&[json!({"id": "jobs", "config": {"maxRunning": 1}})]);
    puppet.call("bash", in_background(&format!("{DAEMON}; sleep 200")));
    puppet.succeeds("until [ -e started ]; do sleep 0.01; done");
    puppet.expect("bash", in_background("sleep 200"), "jobs are running");
    assert_eq!(puppet.call("job_kill", json!({"job_id": "bash-1"})), "bash-1 [killed]");
    assert!(!daemon_lives(&puppet.tenon));
    puppet.expect("bash", in_background("sleep 200"), "Started job bash-2");
    puppet.finish();
    assert!(!puppet.model.last_request().mentions("has ended"));
}

#[test]
fn ended_jobs_wake_an_idle_agent_three_times_at_most() {
    tenon_tests::needs!(Sandbox);
    let model = Model::with(|request| {
        let (started, told) =
            (request.results().len(), request.texts(Role::User).join("").matches("has ended").count());
        let job = in_background(&format!("until [ -e go-{started} ]; do sleep 0.01; done"));
        if started == told { Reply::call("bash", job) } else { Reply::text("Waiting") }
    });
    let tenon = Tenon::with_model(&model);
    let mut running = driven(&tenon, &[]);
    order(&mut running, "followup", "Go");
    for job in 0..4 {
        model.request(2 * job + 1);
        order(&mut running, "idle", "");
        tenon.write(format!("go-{job}"), "");
    }
    wait_until("the fourth notice", || order(&mut running, "pending", "").contains("Job bash-4").then_some(()));
    assert_eq!(running.wait().success().events().assert_well_formed().all("turn/start").len(), 4);
}
