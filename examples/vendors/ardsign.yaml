# Settings of ardsign add and ardsign release. Any of their long flags can be a key.
domain: corp.example
site: site
