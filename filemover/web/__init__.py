"""The console and the JSON API, which `filemover run` serves. They are thin over `app`."""
