"""The front ends' own process. It runs in another environment, where arena is not installed.

So these modules import only each other, by relative name, and those that Multi-HMR needs also run
on Python 3.9.
"""
