bundles: [base, rewind, web]
command:
  about: Serve the Web UI and the HTTP API
  afterHelp: The first line of output is the address, with the token that the API needs.
  options:
    - { name: host, value: ADDRESS, default: 127.0.0.1, help: Where to listen; any but loopback lets other machines connect }
    - { name: port, type: integer, max: 65535, value: PORT, default: 3080, help: The port; 0 takes any free one }
    - { name: no-open, type: flag, help: Do not open a browser }
    - { name: trusted-host, key: trustedHosts, many: true, value: "NAME[:PORT]", help: "Also answer to this name, as behind a proxy" }
    - { name: new-token, type: flag, help: "Replace the token, so that the old one stops working" }
