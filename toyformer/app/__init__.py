"""The interactive app. `views` says what each tab shows, and `page` lays the tabs out."""
