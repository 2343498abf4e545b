"""The interactive app.

The controls in `page` set the `Choices`. A tab in `tabs` turns those into a `Picture`, with the
measurement that its demo uses. `rendering` puts the picture on the page, and `download` in a file.
"""
