"""A script for the browser that fails a page which reads or sends a field that the contract does not have.

JavaScript reads a misnamed field as `undefined`, and would show a blank or a zero.
"""

import json

from outrider.v1 import cluster_pb2
from outrider_core.engine.operations import OPERATIONS

METHODS = [
    *(operation.method for operation in OPERATIONS.values()),
    *cluster_pb2.DESCRIPTOR.services_by_name["ClusterService"].methods,
]

_SCRIPT = """({methods, messages}) => {
  const check = (type, name) => name in messages[type] || reportError(new Error(`${type} has no field ${name}`));
  const watched = (value, type) => {
    if (Array.isArray(value)) return value.map((item) => watched(item, type));
    for (const [name, inner] of Object.entries(messages[type]))
      if (inner && name in value) value[name] = watched(value[name], inner);
    const get = (_, name) => {
      if (typeof name === "string" && name !== "then" && !(name in value)) check(type, name);
      return value[name];
    };
    return new Proxy(value, {get});
  };
  // The request as it was before JSON dropped its undefined fields.
  let request;
  const [stringify, send] = [JSON.stringify, fetch];
  JSON.stringify = (...given) => stringify((request = given[0]), ...given.slice(1));
  window.fetch = async (url, options) => {
    const types = methods[url.replace("api/", "")];
    if (!types) return send(url, options);
    for (const name of Object.keys(request)) check(types[0], name);
    const response = await send(url, options);
    const read = response.json.bind(response);
    return Object.assign(response, {json: async () => watched(await read(), types[1])});
  };
}"""


def _describe(message, messages):
    """Adds the message's fields, each with the name of its own message if it has one."""
    if message is None or message.GetOptions().map_entry:
        return None
    if message.name not in messages:
        messages[message.name] = fields = {}
        fields.update((field.name, _describe(field.message_type, messages)) for field in message.fields)
    return message.name


def _contract():
    messages = {}
    methods = {it.name: [_describe(it.input_type, messages), _describe(it.output_type, messages)] for it in METHODS}
    return {"methods": methods, "messages": messages}


WATCH_FIELDS = f"({_SCRIPT})({json.dumps(_contract())})"
