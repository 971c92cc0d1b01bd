"""The dashboard. `view` holds and draws what is shown, `controls` changes it, and `app` runs it on Textual."""
