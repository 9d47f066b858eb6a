# Settings of ardsign add and ardsign release. Any of their long flags can be a key.
domain: acme.example
site: site
