"""The Celery app and its one task."""

from celery import Celery
from django.conf import settings
from django.db import connection

from rankloop.jobs import supervisor

app = Celery("rankloop", fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost/",
    broker_transport_options={"global_keyprefix": "rankloop:"} if settings.REDIS_URL else {"polling_interval": 0.05},
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # With late acks, Redis would hand out again a task that outlasts its visibility timeout.
    task_acks_late=False,
    task_ignore_result=True,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)


@app.task(name="run_job")
def run_job(pk: int) -> None:
    try:
        supervisor.run_job(pk)
    finally:
        connection.close()
