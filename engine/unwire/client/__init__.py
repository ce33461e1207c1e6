"""Client for the engine's processes. Uses only the standard library and Python 3.7, so any host can import it."""

from unwire.client.launch import Engine
from unwire.client.protocol import Message
from unwire.client.tasks import CommandTask, ServiceTask, Status, Task, ViewerTask
from unwire.client.worker import Worker

__all__ = ["CommandTask", "Engine", "Message", "ServiceTask", "Status", "Task", "ViewerTask", "Worker"]
