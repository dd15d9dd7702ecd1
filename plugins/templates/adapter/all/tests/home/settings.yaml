# Add such a route to your own settings.yaml to use the adapter.
model: mine/echo
providers:
  mine:
    api: my-plugin
    models: [{ id: echo }]
