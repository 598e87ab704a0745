"""The order in which a playbook runs, and on which hosts."""

import re

import pytest


def test_a_failed_host_drops_out_and_the_others_finish(stage):
    played = stage.tasks(
        """
        - fail: {msg: broken}
          when: n == 2
        - debug: {msg: after}
        """,
        hosts="all",
    )
    assert played.rc == 2
    assert [played.notes(host) for host in "abc"] == [["after"], [], ["after"]]
    assert played.failure("b")["line"] == 4
    counts = {key: played.json["hosts"]["a"][key] for key in ("ok", "skipped", "failed")}
    assert counts == {"ok": 1, "skipped": 1, "failed": 0}


def test_rescue_and_always(stage):
    played = stage.tasks(
        """
        - block:
            - {name: risky, fail: {msg: "no {{ n }}"}, when: n > 1}
            - debug: {msg: body}
          rescue:
            - debug: {msg: "{{ ansible_failed_task.name }}: {{ ansible_failed_result.msg }}"}
            - {fail: {msg: again}, when: n == 3}
          always:
            - debug: {msg: always}
        - debug: {msg: after}
        """,
        hosts="all",
    )
    assert played.notes("a") == ["body", "always", "after"]
    assert played.notes("b") == ["risky: no 2", "always", "after"]
    assert played.notes("c") == ["risky: no 3", "always"]
    assert [played.json["hosts"][h]["failed"] for h in "abc"] == [0, 0, 1]
    assert [played.json["hosts"][h]["rescued"] for h in "abc"] == [0, 1, 1]


def test_handlers_run_once_in_written_order_after_each_section(stage):
    played = stage.playbook(
        """
        - hosts: a
          gather_facts: false
          pre_tasks:
            - {debug: {msg: pre}, changed_when: true, notify: [second, first, second]}
          tasks:
            - {debug: {msg: unchanged}, notify: first}
            - {debug: {msg: task}, changed_when: true, notify: "{{ 'top' ~ 'ic' }}"}
            - meta: flush_handlers
            - debug: {msg: last}
          handlers:
            - {name: first, debug: {msg: one}}
            - {name: second, debug: {msg: two}}
            - {name: third, debug: {msg: three}, listen: topic, changed_when: true, notify: first}
        """
    )
    assert played.notes() == ["pre", "one", "two", "unchanged", "task", "three", "last", "one"]


@pytest.mark.parametrize(("forced", "said"), [("true", ["x", "handled"]), ("false", ["x"])])
def test_force_handlers(stage, forced, said):
    played = stage.playbook(
        f"""
        - hosts: a
          gather_facts: false
          force_handlers: {forced}
          tasks: [{{debug: {{msg: x}}, changed_when: true, notify: h}}, {{fail: null}}]
          handlers: [{{name: h, debug: {{msg: handled}}}}]
        """
    )
    assert (played.rc, played.notes()) == (2, said)


@pytest.mark.parametrize(
    ("loop", "said"),
    [
        ("loop: [1, [2, 3]]", ["1", "[2, 3]"]),
        ("with_items: [1, [2, 3]]", ["1", "2", "3"]),
        ("with_dict: {k: v}", ["{'key': 'k', 'value': 'v'}"]),
        ("with_nested: [[1, 2], [x]]", ["[1, 'x']", "[2, 'x']"]),
        ("with_together: [[1, 2], [x]]", ["[1, 'x']", "[2, None]"]),
        ("with_sequence: start=2 end=6 stride=2 format=n%02d", ["n02", "n04", "n06"]),
        ("with_indexed_items: [x]", ["[0, 'x']"]),
        ("with_subelements: [[{a: 1, k: [x, y]}], k]", ["[{'a': 1}, 'x']", "[{'a': 1}, 'y']"]),
        ("loop: '{{ missing }}'\n  when: missing is defined", []),
    ],
)
def test_loops(stage, loop, said):
    assert stage.tasks(f"- debug: {{msg: '{{{{ item | string }}}}'}}\n  {loop}").notes() == said


def test_a_loop_registers_every_item_and_goes_on_after_a_failure(stage):
    played = stage.tasks(
        """
        - debug: {msg: "{{ i }}{{ x }}"}
          loop: [p, q, r]
          loop_control: {loop_var: x, index_var: i}
          failed_when: x == 'q'
          ignore_errors: true
          register: out
        - debug: {msg: "{{ out.results | map(attribute='failed') | join(' ') }} {{ out.failed }}"}
        - {set_fact: {sum: "{{ sum | default(0) + item }}"}, loop: [1, 2, 3]}
        - debug: var=sum
        """
    )
    assert (played.rc, played.notes()) == (0, ["0p", "1q", "2r", "False True False True", "sum: 6"])


def test_until_counts_its_attempts(stage):
    played = stage.tasks(
        """
        - {set_fact: {x: 1}, register: r, until: r.attempts == 3, retries: 5, delay: 0}
        - debug: var=r.attempts
        - {set_fact: {x: 1}, until: false, retries: 2, delay: 0}
        """
    )
    assert played.notes() == ["r.attempts: 3"]
    assert played.failure()["message"].endswith("after 3 tries")


def test_run_once_notifies_only_the_host_that_ran_it(stage):
    played = stage.playbook(
        """
        - hosts: all
          gather_facts: false
          tasks: [{set_fact: {x: 1}, run_once: true, register: r, changed_when: true, notify: h}]
          handlers: [{name: h, debug: {msg: "{{ r.ansible_facts.x }}"}}]
        """
    )
    assert [played.notes(host) for host in "abc"] == [["1"], [], []]


def test_run_once_shares_its_result_and_its_failure(stage):
    played = stage.tasks(
        """
        - {set_fact: {leader: "{{ inventory_hostname }}"}, run_once: true}
        - debug: {msg: "{{ leader }}"}
        - {fail: null, run_once: true}
        - debug: {msg: never}
        """,
        hosts="all",
    )
    assert [played.notes(host) for host in "abc"] == [["a"]] * 3


@pytest.mark.parametrize(
    ("serial", "batches"),
    [("2", ["a b", "a b", "c"]), ("[1, 5]", ["a", "b c", "b c"]), ("'40%'", ["a", "b", "c"])],
)
def test_serial(stage, serial, batches):
    played = stage.playbook(
        f"""
        - hosts: all
          gather_facts: false
          serial: {serial}
          tasks: [debug: {{msg: "{{{{ ansible_play_batch | join(' ') }}}}"}}]
        """
    )
    assert [played.notes(host)[0] for host in "abc"] == batches


@pytest.mark.parametrize(
    "keyword", ["serial: 1", "any_errors_fatal: true", "max_fail_percentage: 30"]
)
def test_ways_in_which_one_failure_stops_the_rest(stage, keyword):
    played = stage.playbook(
        f"""
        - hosts: all
          gather_facts: false
          {keyword}
          tasks: [{{fail: null, when: n == 1}}, debug: {{msg: reached}}]
        - {{hosts: c, gather_facts: false, tasks: [debug: {{msg: reached}}]}}
        """
    )
    assert played.rc == 2
    assert "reached" not in played.output
    assert "the run stops here" in played.output


def test_under_the_free_strategy_a_slow_host_holds_nobody_up(stage):
    played = stage.playbook(
        """
        - hosts: a,b
          gather_facts: false
          strategy: free
          tasks:
            - {set_fact: {x: 1}, when: n == 1, until: hostvars.b.done is defined, retries: 500, delay: 0.02}
            - set_fact: {done: true}
        """
    )
    assert played.rc == 0, played


def test_end_host_and_end_play_last_for_one_play(stage):
    played = stage.playbook(
        """
        - hosts: all
          gather_facts: false
          tasks:
            - {meta: end_host, when: n == 1}
            - debug: {msg: one}
            - meta: end_play
            - debug: {msg: never}
        - {hosts: all, gather_facts: false, tasks: [debug: {msg: two}]}
        """
    )
    assert [played.notes(host) for host in "ab"] == [["two"], ["one", "two"]]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "plain x y always"),
        (["--tags", "x"], "x always"),
        (["--tags", "x,debug", "--skip-tags", "always"], "x never"),
        (["--skip-tags", "x", "--skip-tags", "y"], "plain always"),
    ],
)
def test_tags(stage, options, said):
    played = stage.tasks(
        """
        - debug: {msg: plain}
        - {debug: {msg: x}, tags: x}
        - {block: [debug: {msg: y}], tags: [y]}
        - {debug: {msg: always}, tags: always}
        - {debug: {msg: never}, tags: [never, debug]}
        """,
        *options,
    )
    assert played.notes() == said.split()


def test_a_roles_name_is_a_tag_that_never_selects_a_never_task(stage):
    stage.write("roles/data/tasks/main.yml", "[debug: msg=load, {debug: msg=wipe, tags: never}]")
    text = "- {hosts: a, gather_facts: no, roles: [data], tasks: [debug: msg=other]}"
    assert stage.playbook(text, "--tags", "data").notes() == ["load"]
    assert stage.playbook(text, "--skip-tags", "data").notes() == ["other"]
    assert stage.playbook(text, "--tags", "untagged").notes() == ["load", "other"]


@pytest.mark.parametrize(
    "task", ["yum: {name: git}", "include_tasks: absent.yml", "package: {name: '@development'}"]
)
def test_what_jetfleet_cannot_run_is_neither_ignored_nor_rescued(stage, task):
    played = stage.tasks(
        f"""
        - block: [{{{task}, when: n == 1, ignore_errors: true}}]
          rescue: [debug: msg=rescued]
        - debug: msg=after
        """,
        hosts="a,b",
    )
    assert (played.rc, played.notes("a"), played.notes("b")) == (2, [], ["after"])


def test_a_keyword_that_would_not_reach_included_tasks_is_refused(stage):
    stage.write("more.yml", "- debug: msg=included")
    played = stage.tasks("- include_tasks: more.yml\n  become: true")
    assert played.errors[0][1:3] == (
        5,
        "'become' on include_tasks would not reach the included tasks",
    )
    old_form = stage.tasks("- {include: more.yml, become: true, loop: [1]}")
    assert old_form.notes() == ["included"]


def test_includes_are_chosen_per_host_and_item(stage):
    stage.write("one.yaml", "- debug: {msg: 'one {{ item }} {{ given }}'}")
    stage.write("two.yaml", "- debug: {msg: 'two {{ item }}'}")
    stage.write(
        "count.yaml",
        "- set_fact: {k: '{{ k | default(0) + 1 }}'}\n- {include_tasks: count.yaml, when: k < 3}",
    )
    played = stage.tasks(
        """
        - include_tasks: "{{ 'one' if n == 1 else 'two' }}.yaml"
          loop: [p, q]
          vars: {given: "v{{ n }}"}
        - import_tasks: count.yaml
        - debug: var=k
        - include_tasks: "{{ 'absent' }}.yaml"
          when: n == 2
        """,
        hosts="a,b",
    )
    assert played.notes("a") == ["one p v1", "one q v1", "k: 3"]
    assert played.notes("b") == ["two p", "two q", "k: 3"]
    assert "no file 'absent.yaml'" in played.failure("b")["message"]


def test_roles_dependencies_and_imported_playbooks(stage):
    stage.write("roles/base/tasks/main.yml", "- debug: {msg: 'base {{ level }}'}")
    stage.write("roles/base/defaults/main.yml", "level: 0")
    for name in ("web", "db"):
        stage.write(f"roles/{name}/meta/main.yml", "dependencies: [base]")
        stage.write(f"roles/{name}/tasks/main.yml", "- debug: {msg: '{{ role_name }}'}")
    stage.write("roles/late/defaults/main.yml", "private: here")
    stage.write(
        "roles/late/tasks/main.yml", "- {debug: var=private, changed_when: true, notify: h}"
    )
    stage.write("roles/late/handlers/main.yml", "- {name: h, debug: {msg: handled}}")
    stage.write(
        "inner.yaml",
        """
        - hosts: a
          gather_facts: false
          roles: [web, db, {role: base, level: 2}]
          tasks:
            - include_role: {name: "{{ which }}"}
            - debug: {msg: "{{ private | default('unseen') }}"}
        """,
    )
    text = "- {import_playbook: inner.yaml, vars: {which: late}}"
    said = ["base 0", "web", "db", "base 2", "private: here", "unseen", "handled"]
    assert stage.playbook(text).notes() == said
    assert stage.playbook(text, "--tags", "db").notes() == ["base 0", "db"]


@pytest.mark.parametrize(
    ("uses", "said"),
    [
        ("tasks: [import_role: name=web, import_role: name=db]", "base web db"),
        ("tasks: [include_role: name=web, include_role: name=web]", "base web web"),
        ("roles: [{role: web, when: n == 1}, db]", "base web db"),
        ("roles: [{role: web, when: n == 2}, db]", "base db"),
        ("tasks: [{include_role: name=web, when: n == 2}, include_role: name=db]", "base db"),
        ("roles: [again, again, web, web]", "again again base web"),
    ],
)
def test_a_role_runs_once_on_a_host_unless_it_allows_duplicates(stage, uses, said):
    for name in ("base", "web", "db", "again"):
        stage.write(f"roles/{name}/tasks/main.yml", "- debug: {msg: '{{ role_name }}'}")
    for name in ("web", "db"):
        stage.write(f"roles/{name}/meta/main.yml", "dependencies: [base]")
    stage.write("roles/again/meta/main.yml", "allow_duplicates: yes")
    assert stage.playbook(f"- {{hosts: all, gather_facts: no, {uses}}}").notes() == said.split()


def test_a_roles_handlers_have_the_parameters_of_its_last_use(stage):
    stage.write("roles/app/tasks/main.yml", "- {debug: var=p, changed_when: true, notify: all}")
    stage.write(
        "roles/app/handlers/main.yml", "- {name: h, debug: {msg: 'h {{ p }}'}, listen: all}"
    )
    text = "- {hosts: a, gather_facts: no, roles: [{role: app, p: 1}, {role: app, p: 2}]}"
    assert stage.playbook(text).notes() == ["p: 1", "p: 2", "h 2"]


@pytest.mark.parametrize(
    ("task", "said"),
    [("block: [include_tasks: flip.yaml]", []), ("include_tasks: flip.yaml", ["after"])],
)
def test_included_tasks_inherit_a_blocks_condition_but_not_the_includes(stage, task, said):
    stage.write("flip.yaml", "[set_fact: {n: 0}, debug: {msg: after}]")
    assert stage.tasks(f"- {{{task}, when: n == 1}}").notes() == said


def test_cacheable_is_an_option_and_no_variable(stage):
    played = stage.tasks("- set_fact: {x: 1, cacheable: yes}\n- debug: {var: cacheable}")
    assert played.notes() == ["cacheable: VARIABLE IS NOT DEFINED!"]


def test_a_projects_role_and_site_replace_the_bundled_ones(stage):
    for role in ("swap", "cuda", "hostfile", "power", "rendezvous", "pytorch", "openmpi"):
        stage.write(f"roles/{role}/tasks/main.yaml", f"- debug: {{msg: our {role}}}")
    stage.write("inventories/lab.yaml", (stage.folder / "hosts.yaml").read_text())
    only_swap = ("--tags", "swap", "--skip-tags", "jetpack")
    assert stage.jetfleet("apply", "inventories/lab.yaml", *only_swap).notes() == ["our swap"]
    stage.write("roles/swap/tasks/main.yaml", "- import_role: {name: cuda, tasks_from: check}")
    assert "cuda has no tasks/check" in stage.jetfleet("apply", "inventories/lab.yaml").output
    stage.write("playbooks/site.yaml", "- {hosts: a, gather_facts: no, tasks: [debug: msg=site]}")
    assert stage.jetfleet("apply", "inventories/lab.yaml").notes() == ["site"]


def test_only_the_users_own_skipped_tasks_are_shown_without_verbose(stage):
    tasks = "- import_role: {name: power}\n- {name: Ours, debug: , when: false}"
    played = stage.tasks(tasks)
    assert played.json["hosts"]["a"]["skipped"] == len(played.json["hosts"]["a"]["tasks"]) == 2
    assert "Ours" in played.output and "power mode" not in played.output
    assert "power mode" in stage.tasks(tasks, "-v").output


def test_each_level_of_precedence_beats_the_one_before(stage):
    levels = [
        "default",
        "inventory",
        "play",
        "file",
        "role",
        "block",
        "task",
        "fact",
        "parameter",
        "extra",
    ]

    def mapping(level):
        return str({f"v{index}": level for index in range(levels.index(level), len(levels))})

    stage.write("roles/r/defaults/main.yml", mapping("default"))
    stage.write("host_vars/a.yml", mapping("inventory"))
    stage.write("vars/1.yml", mapping("file"))
    stage.write("roles/r/vars/main.yml", mapping("role"))
    shown = " ".join(f"{{{{ v{index} }}}}" for index in range(len(levels)))
    stage.write(
        "roles/r/tasks/main.yml",
        f"""
        - set_fact: {mapping("fact")}
        - vars: {mapping("block")}
          block: [{{debug: {{msg: "{shown}"}}, vars: {mapping("task")}}}]
        """,
    )
    played = stage.playbook(
        f"""
        - hosts: a
          gather_facts: false
          vars: {mapping("play")}
          vars_files: ["vars/{{{{ n }}}}.yml"]
          roles: [{{role: r, {mapping("parameter")[1:]}]
        """,
        *("-e", "v9=extra"),
    )
    assert played.notes() == [" ".join(levels)]


def test_include_vars_takes_the_first_file_found(stage):
    stage.write("vars/default.yml", "greeting: 'hello {{ inventory_hostname }}'")
    stage.write("vars/2.yml", "greeting: special")
    played = stage.tasks(
        """
        - include_vars: "{{ item }}"
          with_first_found: ["{{ n }}.yml", default.yml]
        - debug: {msg: "{{ greeting }}"}
        """,
        hosts="a,b",
    )
    assert (played.notes("a"), played.notes("b")) == (["hello a"], ["special"])


def test_no_log_and_passwords_appear_nowhere(stage):
    played = stage.tasks(
        """
        - {debug: {msg: quiet-data}, no_log: true}
        - debug: {msg: "it is {{ ansible_become_password }}"}
        - debug: var=hostvars.a
        - {fail: {msg: "{{ item }}"}, loop: [quiet-data], no_log: true}
        """,
        *("-v", "-e", '{"ansible_become_password": "s3cret\\"word"}'),
    )
    (log,) = (stage.folder / "state/logs").iterdir()
    assert "it is ********" in played.output
    assert not re.search("quiet-data|s3cret", played.output + str(played.json) + log.read_text())
    assert log.stat().st_mode & 0o777 == 0o600
