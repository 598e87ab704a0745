"""The `async_status` task."""

import os

from jetfleet.node.jobs import record
from jetfleet.node.lib.process import MAX_KEPT_OUTPUT, Completed
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.background import job_folder
from jetfleet.node.system.commands import output_of


@task
def async_status(node: Node, *, jid: str) -> Plan:
    """Report the state and output of a command that was started with `poll: 0`."""
    job = record.read(job_folder(jid)) if jid.isalnum() else None
    if job is None:
        raise TaskError("there is no job '{}' of this user".format(jid), result={"finished": True})
    result: Result = {"ansible_job_id": jid, "started": True, "finished": False}
    if job.state is record.State.RUNNING:
        return result
    streams = [_end_of(os.path.join(job.folder, name)) for name in (record.LOG, record.STDERR)]
    stdout, stderr = (data.decode("utf-8", "replace") for data in streams)
    is_truncated = max(map(len, streams)) > MAX_KEPT_OUTPUT
    completed = Completed(job.rc or 0, stdout, stderr, False, truncated=is_truncated)
    result.update(output_of(completed), finished=True, rc=job.rc)
    # As in Ansible, the job's end is this task's change, and so can notify a handler.
    yield Change("job {} has ended".format(jid), lambda: None, once=True)
    if job.state is record.State.DONE:
        return result
    end = "was lost, as in a restart" if job.rc is None else "exited with {}".format(job.rc)
    raise TaskError("the job " + end, evidence=completed.last_lines, result=result)


def _end_of(path: str) -> bytes:
    """Return one byte more than is kept, if the file is that long."""
    return record.read_part(path, -MAX_KEPT_OUTPUT - 1, MAX_KEPT_OUTPUT + 1)
