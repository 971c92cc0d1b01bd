"""The dashboard. `board` holds what is shown, `controls` changes it, `page` draws it, and `app` runs it on Textual."""
