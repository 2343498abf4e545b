"""The interactive app.

The controls of `page` make `Choices`. A tab of `tabs` turns those into a `Picture`, with the
measurement that its demo uses. `markup` puts that on the page, and `download` in a file.
"""
