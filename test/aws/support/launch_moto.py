"""Starts moto's server, with the corrections that concurrent load on its bus and queues requires."""

import functools
import json
import logging
import os

import jsonpath_ng.ext
import moto.backends
import moto.server
import yaml
from moto.awslambda.urls import url_paths as lambda_routes
from moto.cloudformation.models import ChangeSet, CloudFormationBackend
from moto.cloudformation.parsing import NULL_MODELS
from moto.core.utils import unix_time_millis
from moto.sqs.models import Message, Queue

HOP_MS = int(os.environ["HOP_MS"])

# moto builds a JSONPath parser nine times for each event that it routes, and lists its own directory for each request.
# Without these caches, that saturates a core and requests time out.
jsonpath_ng.ext.parse = functools.cache(jsonpath_ng.ext.parse)
modules = list(moto.backends.list_of_moto_modules())
moto.backends.list_of_moto_modules = lambda: modules
# moto parses each template with a YAML parser in pure Python, which takes seconds. All of ours are JSON.
yaml.load = lambda text, Loader: json.loads(text)
logging.getLogger("werkzeug").setLevel(logging.ERROR)

delete_without_lock = Queue.delete_message
mark_sent_without_hop = Message.mark_sent
apply_without_outputs = ChangeSet.apply


def delete_message(queue, receipt_handle):
    """moto replaces the message list without its lock, which loses a message that another thread appends."""
    with queue._messages_lock:
        delete_without_lock(queue, receipt_handle)


def wait_for_messages(queue, timeout):
    """Returns when a delayed message is due. moto would notice it up to `timeout` seconds late."""
    with queue._messages_lock:
        now = unix_time_millis()
        waits = [(max(message.visible_at, message.delayed_until) - now) / 1000 for message in queue._messages]
        queue._messages_lock.wait(max(0.001, min([timeout, *waits])))


def mark_sent(message, delay_seconds=None):
    """Adds HOP_MS to the delay of every message."""
    mark_sent_without_hop(message, delay_seconds)
    message.delayed_until = max(message.delayed_until, message.sent_timestamp) + HOP_MS


def get_account_settings(_request, _url, _headers):
    """moto lacks this operation. The response is that of a new account."""
    return 200, {}, json.dumps({"AccountLimit": {"ConcurrentExecutions": 10, "UnreservedConcurrentExecutions": 10}})


def delete_change_set(backend, change_set_name):
    """moto fails if there is no such change set, where AWS succeeds."""
    backend.change_sets = {
        key: value for key, value in backend.change_sets.items() if change_set_name not in (key, value.change_set_name)
    }


def apply_change_set(change_set):
    """moto keeps a stack's previous outputs."""
    apply_without_outputs(change_set)
    change_set.stack.template_dict = change_set.template_dict
    change_set.stack.output_map = change_set.stack._create_output_map()


ChangeSet.apply = apply_change_set
CloudFormationBackend.delete_change_set = delete_change_set
lambda_routes[r"{0}/(?P<api_version>[^/]+)/account-settings/?$"] = get_account_settings
# A stack then skips its event source mappings, which moto would run in Docker.
NULL_MODELS.append("AWS::Lambda::EventSourceMapping")
# moto validates with cfn-lint, which does not list nodejs26.x. template.test.ts runs it, and ignores only that finding.
CloudFormationBackend.validate_template = lambda _backend, _template: []
Queue.delete_message = delete_message
Queue.wait_for_messages = wait_for_messages
Message.mark_sent = mark_sent
moto.server.main()
